"""Where an environment runs: in this process, or in one of its own."""

import multiprocessing
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium
import psutil

from runner.envs.episodic import EpisodicEnv
from runner.envs.factory import EnvFactory
from runner.envs.tally import Tally
from runner.errors import EnvironmentFailure, InputError, described
from runner.system.signals import GROUP_SIGNALS, blocked, may_hang

_CLOSING_SECONDS = 2.0


class LocalWorker:
    """`send` asks for a method of EpisodicEnv, and `receive` gives its result."""

    user: object = None  # the pool whose episodes it plays

    @may_hang
    def __init__(self, factory: EnvFactory, tally: Tally) -> None:
        self._env = EpisodicEnv(factory, tally)

    def send(self, method: str, *args: Any) -> None:
        self._asked = method, args

    @may_hang
    def receive(self) -> Any:
        method, args = self._asked
        return guarded(getattr(self._env, method), *args)

    def discard(self) -> None:
        """In place of `receive`, once another environment has failed."""

    @staticmethod
    @may_hang
    def close_all(workers: Sequence["LocalWorker"]) -> None:
        for worker in workers:
            worker._env.close()


class SubprocessWorker:
    user: object = None

    def __init__(self, factory: EnvFactory, tally: Tally) -> None:
        self._tally = tally
        try:  # the spec travels too, as the user's script may be what registered it
            job = cloudpickle.dumps((factory, gymnasium.registry.get(factory.config.id)))
        except Exception as error:  # every object refuses in a way of its own
            raise InputError(
                f"The environment's function cannot be sent to another process ({error}). Create "
                "such objects inside the function, or set env.subprocess=false."
            ) from None
        # A forked child would inherit CUDA and the run folder's lock.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(job, far_end))
        for start in (resource_tracker.ensure_running, self._process.start):
            with blocked(GROUP_SIGNALS):  # one by one, because the first unblocks some
                start()
        far_end.close()

    def send(self, method: str, *args: Any) -> None:
        with suppress(OSError):  # `receive` says what became of the worker
            self._pipe.send((method, args))

    @may_hang
    def receive(self) -> Any:
        try:
            result, failure, steps, resets = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(5)
            raise EnvironmentFailure(
                f"An environment's process died with exit code {self._process.exitcode}. "
                "Run with env.subprocess=false to see why."
            ) from None
        self._tally.steps += steps
        self._tally.resets += resets
        if failure:
            raise failure
        return result

    def discard(self) -> None:
        """The call is under way, so it counts."""
        with suppress(EnvironmentFailure, InputError):
            self.receive()

    @staticmethod
    def close_all(workers: Sequence["SubprocessWorker"]) -> None:
        for worker in workers:
            worker._pipe.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for process in (worker._process for worker in workers):
            process.join(max(0, deadline - time.monotonic()))
            if process.is_alive():
                _kill_with_descendants(process.pid)
                process.join()


def guarded(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call an environment in this process. Whatever it raises becomes an error of ours."""
    try:
        return method(*arguments, **keywords)
    except InputError:
        raise
    except SystemExit as error:
        raise _exited(error) from None
    except Exception as error:
        raise EnvironmentFailure(f"The environment raised {described(error)}.") from error


def _exited(error: SystemExit) -> EnvironmentFailure:
    return EnvironmentFailure(
        f"The environment called sys.exit({error.code!r}). To end an episode, its step must "
        "return terminated=True, and to report a failure it must raise an exception."
    )


def _kill_with_descendants(pid: int | None) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _serve(job: bytes, pipe: Connection) -> None:
    """Answer until the pipe closes, which it also does when the trainer is killed."""
    # The trainer gets these too, and needs us for its last checkpoint.
    for number in GROUP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, GROUP_SIGNALS)
    threading.Thread(target=_die_with_the_trainer, daemon=True).start()
    env, tally = None, Tally()
    with suppress(EOFError, OSError):
        while True:
            method, args = pipe.recv()
            answer: tuple[Any, Exception | None]
            try:
                env = env or _open(job, tally)
                answer = getattr(env, method)(*args), None
            except InputError as error:
                answer = None, error
            except SystemExit as error:
                answer = None, _exited(error)
            except Exception:
                text = f"The environment failed in its process:\n{traceback.format_exc()}"
                answer = None, EnvironmentFailure(text.rstrip())
            pipe.send((*answer, tally.steps, tally.resets))
            tally.steps = tally.resets = 0
    if env is not None:
        env.close()


def _open(job: bytes, tally: Tally) -> EpisodicEnv:
    factory, spec = cloudpickle.loads(job)
    if spec is not None:
        gymnasium.registry.setdefault(spec.id, spec)
    return EpisodicEnv(factory, tally)


def _die_with_the_trainer() -> None:
    """An environment that hangs never sees the pipe close."""
    trainer = multiprocessing.parent_process()
    assert trainer is not None
    trainer.join()
    time.sleep(_CLOSING_SECONDS)
    _kill_with_descendants(None)
