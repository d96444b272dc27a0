"""The mirror process that `Tracker` starts. They exchange one JSON object a line.

From the trainer, on stdin: the job (here the URI stays off the command line); `result` when the
run has ended; `detach` when the trainer stops waiting and may exit.
To the trainer, on stdout: `trouble`, `caught_up`, and in the end `done` or `gave_up`.
"""

import gc
import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from runner.runs.folder import Result, RunFolder
from runner.tracking.link import link_lock
from runner.tracking.mirror import Mirror
from runner.tracking.patience import Patience
from runner.tracking.store import Store, explain, import_mlflow

SEND_EVERY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 10.0
LAST_ATTEMPTS = 3  # after the run has ended
ORPHAN_SECONDS = 1.5  # to mark the run KILLED once the trainer is gone
DETACHED_SILENCE_SECONDS = 20.0


class Worker:
    def __init__(self, path: str, uri: str, experiment: str, trainer: int) -> None:
        self._folder, self._uri, self._experiment = RunFolder(path), uri, experiment
        self._trainer = trainer
        self._lock = link_lock(self._folder.path)
        self._patience = Patience()
        self._ended = threading.Event()
        self._result: Result | None = None
        self._mirror: Mirror | None = None
        self._connected = self._resting = self._in_trouble = False
        self._replies = os.dup(1)
        os.dup2(2, 1)  # whatever a library prints is no message
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._detached = False

    def run(self) -> NoReturn:
        self._listener.start()
        threading.Thread(target=self._watch, daemon=True).start()
        failures, last_attempts = 0, LAST_ATTEMPTS
        while True:
            ended = self._ended.is_set()
            try:
                self._send(ended)
            except Exception as error:  # stores, drivers and plugins share no error class
                self._mirror = None
                failures += 1
                if ended:
                    last_attempts -= 1
                    if last_attempts == 0:
                        self._exit("gave_up", explain(error))
                    time.sleep(0.3)
                    continue
                if failures == 2:  # one dropped connection is not worth a warning
                    self._report_trouble(explain(error))
                self._rest(min(0.25 * failures**2, LONGEST_RETRY_SECONDS))
                continue
            if ended:
                self._exit("done")
            if self._in_trouble:
                self._in_trouble = False
                self._say("caught_up")
            failures = 0
            self._rest(SEND_EVERY_SECONDS)

    def _send(self, ended: bool) -> None:
        if self._mirror is None:
            self._mirror = self._connect()
            if not ended:
                self._mirror.begin()
        if ended:
            # The folder goes first: a resume may have ended since this process was told.
            self._mirror.end(self._folder.read_result() or self._result)
        else:
            self._mirror.send_metrics()

    def _connect(self) -> Mirror:
        if "mlflow" not in sys.modules:
            self._patience.measure(_import_lightly)
        store = Store(self._uri, self._patience)
        if not self._connected:
            self._lock.acquire()  # the mirror of the attempt before may still be ending
            # Not sooner: priority cannot be raised again, and a busy machine would starve the
            # start-up that the end of a short run has to wait for.
            os.nice(5)
            self._connected = True
        return Mirror(store, self._folder, self._experiment)

    def _rest(self, seconds: float) -> None:
        self._resting = True
        self._ended.wait(seconds)
        self._patience.renew()
        self._resting = False

    def _listen(self) -> None:
        for line in sys.stdin:
            message = json.loads(line)
            if "detach" in message:
                self._detached = True
                return
            self._result = Result(**message["result"])
            self._ended.set()

    def _watch(self) -> None:
        """Do what the main thread cannot while a call to the store blocks it."""
        while not self._detached:
            time.sleep(0.1)
            # The pipe alone does not tell: a fork of the trainer may hold it open.
            if not self._listener.is_alive() or os.getppid() != self._trainer:
                self._listener.join(0.1)
                if self._detached:
                    break
                if self._connected:
                    self._ended.set()
                    time.sleep(ORPHAN_SECONDS)
                self._exit("gave_up", "the trainer is gone")
            if not self._resting and self._patience.is_over():
                if self._ended.is_set():
                    time.sleep(0.5)  # the store may have come back just now
                    if self._patience.is_over():
                        self._say("gave_up", self._patience.complaint())
                else:
                    self._report_trouble(self._patience.complaint())
        while self._patience.silence() < DETACHED_SILENCE_SECONDS:
            time.sleep(0.2)
        self._exit("gave_up", self._patience.complaint())

    def _report_trouble(self, cause: str) -> None:
        if not self._in_trouble:
            self._in_trouble = True
            self._say("trouble", cause)

    def _say(self, event: str, cause: str = "") -> None:
        with suppress(BrokenPipeError):
            os.write(self._replies, json.dumps({"event": event, "cause": cause}).encode() + b"\n")

    def _exit(self, event: str, cause: str = "") -> NoReturn:
        self._say(event, cause)
        os._exit(0 if event == "done" else 1)  # from any thread, and with no slow teardown


def _import_lightly() -> None:
    # MLflow loads these if it finds them, and works without, as mlflow-skinny does.
    sys.modules.update(dict.fromkeys(("pandas", "scipy", "polars", "pyspark")))  # type: ignore[arg-type]
    gc.disable()
    try:
        import_mlflow()
    finally:
        gc.freeze()
        gc.enable()


if __name__ == "__main__":
    Worker(**json.loads(sys.stdin.readline())).run()
