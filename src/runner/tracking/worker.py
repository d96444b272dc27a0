"""The mirror process that `Tracker` starts. Its stdin is a two-way pipe to the trainer.

The trainer sends the job (so the URI stays off the command line), and the run's result at the end.
The mirror sends events, each with its cause: `trouble`, `caught_up` and `gave_up`.
"""

import math
import os
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from tenacity import RetryError, Retrying, stop_after_attempt, wait_exponential, wait_fixed

from runner.runs.record import Result
from runner.system.garbage import first_import
from runner.tracking.link import link_lock
from runner.tracking.mirror import Mirror
from runner.tracking.notice import explain
from runner.tracking.store import Store
from runner.tracking.timeout import Timeout

SEND_EVERY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 10.0
LAST_ATTEMPTS = 3  # after the run has ended
ORPHAN_SECONDS = 1.5  # to mark the run KILLED once the trainer is gone
LAST_SILENCE_SECONDS = 15.0  # how much longer a store may hang once nobody waits for it


class Worker:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._folder, self._uri, self._experiment, self._trainer = pipe.recv()
        self._lock = link_lock(self._folder.path)
        self._timeout = Timeout()
        self._ended = threading.Event()
        self._result: Result | None = None
        self._mirror: Mirror | None = None
        self._connected = False
        self._last_event = "caught_up"

    def run(self) -> NoReturn:
        threading.Thread(target=self._watch, daemon=True).start()
        until_the_end = Retrying(
            stop=lambda _: self._ended.is_set(),
            wait=wait_exponential(0.25, LONGEST_RETRY_SECONDS, exp_base=4),
            sleep=self._rest,
            before_sleep=self._note_failure,
        )
        with suppress(RetryError):
            while not self._ended.is_set():
                until_the_end(self._send, ended=False)
                self._say("caught_up")
                self._rest(SEND_EVERY_SECONDS)
        briefly = Retrying(
            stop=stop_after_attempt(LAST_ATTEMPTS), wait=wait_fixed(0.3), reraise=True
        )
        try:
            briefly(self._send, ended=True)
        except Exception as error:  # stores, drivers and plugins share no error class
            self._say("gave_up", explain(error))
        os._exit(0)  # with no slow teardown

    def _note_failure(self, state: Any) -> None:
        if state.attempt_number == 2:  # one dropped connection is not worth a warning
            self._say("trouble", explain(state.outcome.exception()))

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
        with first_import("mlflow"):
            store = Store(self._uri, self._timeout)
        if not self._connected:
            self._lock.acquire()  # the mirror of the attempt before may still be ending
            # Not sooner: priority cannot be raised again, and a busy machine would starve the
            # start-up that the end of a short run has to wait for.
            os.nice(5)
            self._connected = True
        return Mirror(store, self._folder, self._experiment)

    def _rest(self, seconds: float) -> None:
        self._timeout.reset(math.inf)
        self._ended.wait(seconds)
        self._timeout.reset()

    def _watch(self) -> NoReturn:
        """Do what the main thread cannot while a call to the store blocks it."""
        # The pipe alone does not tell that the trainer is gone: a fork of it may hold that open.
        while not self._pipe.poll(0.1) and os.getppid() == self._trainer:
            if self._timeout.overdue() > 0:
                self._say("trouble", self._timeout.complaint())
        with suppress(EOFError, ConnectionError):
            self._result = self._pipe.recv() if self._pipe.poll() else None
        self._ended.set()
        if self._result is None:
            time.sleep(ORPHAN_SECONDS if self._connected else 0)
            os._exit(1)
        while self._last_event != "gave_up" or self._timeout.overdue() < LAST_SILENCE_SECONDS:
            time.sleep(0.5)  # before the first look too: the store may have come back just now
            if self._timeout.overdue() > 0:
                self._say("gave_up", self._timeout.complaint())
        os._exit(1)

    def _say(self, event: str, cause: str = "") -> None:
        if event != self._last_event:
            self._last_event = event
            with suppress(ConnectionError):
                self._pipe.send((event, cause))


if __name__ == "__main__":
    Worker(Connection(0)).run()
