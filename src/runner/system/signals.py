"""Signals as a request to stop at the next safe point."""

import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType


class Interrupted(Exception):
    pass


class StopRequest:
    signal: int | None = None  # the first one that came

    def check(self) -> None:
        if self.signal is not None:
            raise Interrupted

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        if self.signal is None:
            self.signal = number
        elif number == signal.SIGINT:  # a second Ctrl-C; checkpoints are atomic, so this is safe
            os._exit(128 + number)


@contextmanager
def stop_on(numbers: Sequence[int] = (signal.SIGINT, signal.SIGTERM)) -> Iterator[StopRequest]:
    """Python delivers signals to the main thread only. On any other, no request ever comes."""
    request = StopRequest()
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, request.handle) for number in numbers if on_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def blocked(numbers: Iterable[int]) -> Iterator[None]:
    """A process that is started inside keeps them blocked, from its first instruction on."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
