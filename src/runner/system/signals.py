"""Signals as a request to stop at the next safe point, and what happens if none is reached."""

import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any, TypeVar

from runner.system import guard

# A terminal or Slurm sends these to every process of a run. The trainer decides what they mean.
GROUP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_MAY_HANG: set[CodeType] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


class Interrupted(BaseException):
    """It is no Exception, so that an environment which catches those lets it through."""


class Stopped(KeyboardInterrupt):
    """What a Python function raises where its command would end with 128 + `signal`."""

    def __init__(self, number: int | None) -> None:
        self.signal = number or signal.SIGINT


class Hung(Interrupted):
    """Raised inside a function that `may_hang`, when that still runs long after a signal."""


def may_hang(function: Function) -> Function:
    _MAY_HANG.add(function.__code__)
    return function


class StopRequest:
    signal: int | None = None  # the first one that came
    _guard: socket.socket | None = None

    def check(self) -> None:
        if self.signal is not None:
            raise Interrupted

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        if self.signal is None:
            self.signal = number
        elif number == signal.SIGINT:  # a second Ctrl-C; checkpoints are atomic, so this is safe
            self.abort()

    def abort(self) -> None:
        os._exit(128 + signal.SIGINT)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Inside, a signal ends the run even if an environment hangs. See `guard` for how."""
        numbers = [str(n.value) for n in signal.Signals if signal.getsignal(n) == self.handle]
        if not (numbers and _on_main()):
            yield
            return
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        command = [sys.executable, "-I", "-S", guard.__file__, *numbers]
        with theirs, blocked(GROUP_SIGNALS):
            process = subprocess.Popen(command, stdin=theirs.fileno())
        self._guard, handler = ours, signal.signal(guard.NUDGE, self._on_nudge)
        wakeup = signal.set_wakeup_fd(ours.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(wakeup)
            process.kill()
            process.wait()
            signal.signal(guard.NUDGE, handler)
            ours.close()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """A slow disk is no hang."""
        self._tell_guard(guard.SAVING)
        try:
            yield
        finally:
            self._tell_guard(guard.SAVED)

    def _on_nudge(self, _: int, frame: FrameType | None) -> None:
        self._tell_guard(guard.ANSWER)
        if self.signal and any(f.f_code in _MAY_HANG for f, _ in traceback.walk_stack(frame)):
            raise Hung

    def _tell_guard(self, message: int) -> None:
        if self._guard is not None:
            with suppress(OSError):
                self._guard.send(bytes([message]))


class GuestStopRequest(StopRequest):
    """For a run in someone else's process, such as a notebook's kernel, which must live on."""

    def abort(self) -> None:
        raise KeyboardInterrupt


@contextmanager
def stop_on(
    numbers: Sequence[int] = STOP_SIGNALS, kind: type[StopRequest] = StopRequest
) -> Iterator[StopRequest]:
    """Python delivers signals to the main thread only. On any other, no request ever comes."""
    request = kind()
    before = {number: signal.signal(number, request.handle) for number in numbers if _on_main()}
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


def _on_main() -> bool:
    return threading.current_thread() is threading.main_thread()
