"""The mirror process that `Tracker` starts. They exchange one JSON object a line.

From the trainer, on stdin: the job (here the URI stays off the command line); `result` when the
run has ended; `detach` when the trainer stops waiting and may exit.
To the trainer, on stdout: `trouble`, `caught_up`, and in the end `done` or `gave_up`.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

from tenacity import RetryError, Retrying, stop_after_attempt, wait_exponential, wait_fixed

from runner.runs.folder import Result, RunFolder
from runner.tracking.link import link_lock
from runner.tracking.mirror import Mirror
from runner.tracking.store import Store, explain
from runner.tracking.watchdog import Watchdog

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
        self._watchdog = Watchdog()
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
        patiently = Retrying(
            stop=lambda _: self._ended.is_set(),
            wait=wait_exponential(0.25, LONGEST_RETRY_SECONDS, exp_base=4),
            sleep=self._rest,
            before_sleep=self._note_failure,
        )
        with suppress(RetryError):
            while not self._ended.is_set():
                patiently(self._send, ended=False)
                if self._in_trouble:
                    self._in_trouble = False
                    self._say("caught_up")
                self._rest(SEND_EVERY_SECONDS)
        try:
            briefly = Retrying(
                stop=stop_after_attempt(LAST_ATTEMPTS), wait=wait_fixed(0.3), reraise=True
            )
            briefly(self._send, ended=True)
        except Exception as error:  # stores, drivers and plugins share no error class
            self._exit("gave_up", explain(error))
        self._exit("done")

    def _note_failure(self, state: Any) -> None:
        if state.attempt_number == 2:  # one dropped connection is not worth a warning
            self._report_trouble(explain(state.outcome.exception()))

    def _send(self, ended: bool) -> None:
        mirror, self._mirror = self._mirror, None  # one that fails is not used again
        if mirror is None:
            mirror = self._connect()
            if not ended:
                mirror.begin()
        if ended:
            # The folder goes first: a resume may have ended since this process was told.
            mirror.end(self._folder.read_result() or self._result)
        else:
            mirror.send_metrics()
        self._mirror = mirror

    def _connect(self) -> Mirror:
        store = Store(self._uri, self._watchdog)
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
        self._watchdog.reset()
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
            if not self._resting and self._watchdog.expired():
                if self._ended.is_set():
                    time.sleep(0.5)  # the store may have come back just now
                    if self._watchdog.expired():
                        self._say("gave_up", self._watchdog.complaint())
                else:
                    self._report_trouble(self._watchdog.complaint())
        while self._watchdog.silence() < DETACHED_SILENCE_SECONDS:
            time.sleep(0.2)
        self._exit("gave_up", self._watchdog.complaint())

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


if __name__ == "__main__":
    Worker(**json.loads(sys.stdin.readline())).run()
