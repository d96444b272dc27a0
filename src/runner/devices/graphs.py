"""Replaying an update as one CUDA graph, in place of a hundred kernel launches."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import torch


class Graph(Protocol):
    """Each call does the work of `function(*arguments)` exactly once.

    It must be the same function every time, use fixed shapes and addresses, and read nothing from
    the device. Each set of arguments gets a graph of its own. A graph takes a megabyte of the
    host's memory for each gradient step, so a long round must be many calls.
    """

    def __call__(self, function: Callable[..., None], *arguments: Hashable) -> None: ...


def eagerly(function: Callable[..., None], *arguments: Hashable) -> None:
    function(*arguments)


class Graphs:
    """Those of one run. Without a device, there are none, and every call is an ordinary one."""

    def __init__(self, device: torch.device | None) -> None:
        self.device, self.replayed = device, set[str]()

    def new(self, name: str) -> Graph:
        """`name` is in `replayed` once a graph has done its work."""
        if self.device is None:
            return eagerly
        return _CudaGraph(self.device, partial(self.replayed.add, name))


class _CudaGraph:
    """Eager at first, and then a replay. It keeps no function, whose owner keeps the graph."""

    def __init__(self, device: torch.device, on_capture: Callable[[], None]) -> None:
        self._device, self._on_capture = device, on_capture
        self._stream = torch.cuda.Stream(device)
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}

    def __call__(self, function: Callable[..., None], *arguments: Hashable) -> None:
        with torch.cuda.device(self._device):
            if arguments not in self._graphs:
                self._warm_up(partial(function, *arguments))
                self._graphs[arguments] = None
                return
            if (graph := self._graphs[arguments]) is None:
                graph = self._graphs[arguments] = self._captured(partial(function, *arguments))
            graph.replay()

    def _warm_up(self, work: Callable[[], None]) -> None:
        """cuBLAS sets itself up for a stream on first use, which a capture would not allow."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work()
        torch.cuda.current_stream().wait_stream(self._stream)

    def _captured(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """A simulator's own threads may go on using the GPU meanwhile."""
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        with without_garbage_collection(), capture:
            work()
        # torch resets the generator's offset on that stream. On a busy GPU that could come after
        # the first replay has set it, which would then draw other numbers.
        torch.cuda.current_stream().wait_stream(self._stream)
        self._on_capture()
        return graph


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """An earlier run's graph may wait in a reference cycle, and freeing it would end a capture."""
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def never_captured(optimiser: torch.optim.Optimizer) -> None:
    """At every step torch asks whether a graph is being captured, and asking starts CUDA, even
    in a run on the CPU. The name of that check varies with torch."""
    for kind in ("accelerator", "cuda"):
        setattr(optimiser, f"_{kind}_graph_capture_health_check", lambda: None)
