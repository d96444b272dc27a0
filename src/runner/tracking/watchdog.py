"""Telling a store that does not answer from a machine that is only busy."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

SILENCE_SECONDS = 4.0  # how long a store may keep an idle machine waiting
MAX_SLOWDOWN = 8.0
_WORKING_CPU_SHARE = 0.02


class Watchdog:
    """Runs out when this process has neither finished a step nor computed for a while."""

    def __init__(self, seconds: float = SILENCE_SECONDS) -> None:
        self._seconds = seconds
        self._slowdown = 1.0
        self._progress = time.monotonic()
        self._sample = (time.monotonic(), time.process_time())

    def reset(self) -> None:
        self._progress = time.monotonic()

    def measure(self, computation: Callable[[], object]) -> None:
        """Run `computation`, and learn from it how much slower than an idle one the machine is."""
        wall, cpu = time.monotonic(), time.process_time()
        computation()
        wall, cpu = time.monotonic() - wall, time.process_time() - cpu
        if cpu > 0.2:
            self._slowdown = max(1.0, wall / cpu)
        self.reset()

    def silence(self) -> float:
        """Seconds since the last progress. Poll it, from one thread."""
        now, cpu = time.monotonic(), time.process_time()
        then, cpu_then = self._sample
        if now - then >= 1:
            if cpu - cpu_then > _WORKING_CPU_SHARE * (now - then):
                self._progress = max(self._progress, then)
            self._sample = (now, cpu)
        return now - self._progress

    def expired(self) -> bool:
        # The store may share this machine: a local server, or other writers of one SQLite file.
        load = os.getloadavg()[0] / (os.cpu_count() or 1)
        return self.silence() > self._seconds * min(max(self._slowdown, load), MAX_SLOWDOWN)

    def call(self, work: Callable[[], T]) -> T:
        """The result of `work`, or TimeoutError. A call to a store cannot be cut short, so it
        is left behind in a thread that does not hold up the exit."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([outcome], timeout=0.2).done:
            if self.expired():
                raise TimeoutError(self.complaint())
        return outcome.result()

    def complaint(self) -> str:
        return f"no answer for {self.silence():.0f} s; it may be locked or hung"
