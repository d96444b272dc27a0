"""Where an environment runs: in this process, or in one of its own."""

import multiprocessing
import signal
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium

from runner.envs.episodic import EpisodicEnv
from runner.envs.factory import EnvFactory
from runner.errors import RunError


class LocalWorker:
    """`send` asks for a method of EpisodicEnv, and `receive` gives its result."""

    def __init__(self, factory: EnvFactory) -> None:
        self._env = EpisodicEnv(factory)
        self._result: Any = None

    def send(self, method: str, *args: Any) -> None:
        self._result = getattr(self._env, method)(*args)

    def receive(self) -> Any:
        return self._result

    def close(self) -> None:
        self._env.close()


class SubprocessWorker:
    def __init__(self, factory: EnvFactory) -> None:
        # A forked child would inherit CUDA and the run folder's lock.
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        # The spec travels too, as the user's script may be what registered it.
        job = cloudpickle.dumps((factory, gymnasium.registry.get(factory.config.id)))
        self._process = context.Process(target=_serve, args=(job, far_end))
        self._process.start()
        far_end.close()

    def send(self, method: str, *args: Any) -> None:
        with suppress(OSError):  # `receive` says what became of the worker
            self._pipe.send((method, args))

    def receive(self) -> Any:
        try:
            result, failure = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(5)
            raise RunError(
                f"An environment's process died with exit code {self._process.exitcode}. "
                "Run with env.subprocess=false to see why."
            ) from None
        if failure:
            raise RunError(f"The environment failed in its process:\n{failure}")
        return result

    def close(self) -> None:
        self._pipe.close()
        self._process.join(2)
        self._process.kill()


def _serve(job: bytes, pipe: Connection) -> None:
    """Answer until the pipe closes, which it also does when the trainer is killed."""
    # Signals go to the whole process group, and the trainer needs us for its last checkpoint.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    factory, spec = cloudpickle.loads(job)
    if spec is not None:
        gymnasium.registry.setdefault(spec.id, spec)
    env = EpisodicEnv(factory)
    with suppress(EOFError, OSError):
        while True:
            method, args = pipe.recv()
            try:
                answer: tuple[Any, str | None] = getattr(env, method)(*args), None
            except Exception:
                answer = None, traceback.format_exc()
            pipe.send(answer)
    env.close()
