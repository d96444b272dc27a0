"""Replaying an update as one CUDA graph, in place of a hundred kernel launches."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch


class Graphs:
    """Those of one run. Without a device, there are none, and every call is an ordinary one."""

    def __init__(self, device: torch.device | None) -> None:
        self.device, self.replayed = device, set[str]()

    def new(self, name: str) -> Callable[[Callable[[], None]], None]:
        """What calls an update. `name` is in `replayed` once a graph has done its work."""
        if self.device is None:
            return lambda function: function()
        return _Graph(self.device, partial(self.replayed.add, name))


class _Graph:
    """Each call does the function's work exactly once: eagerly the first time, then by replay.

    It must be the same function every time, use fixed shapes and addresses, and read nothing from
    the device. It is not kept, because its owner keeps this graph.
    """

    def __init__(self, device: torch.device, on_capture: Callable[[], None]) -> None:
        self._device, self._on_capture = device, on_capture
        self._stream: torch.cuda.Stream | None = None
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, function: Callable[[], None]) -> None:
        with torch.cuda.device(self._device):
            if self._stream is None:
                self._warm_up(function)
                return
            if self._graph is None:
                graph = torch.cuda.CUDAGraph()
                # A simulator's own threads may go on using the GPU.
                capture = torch.cuda.graph(
                    graph, stream=self._stream, capture_error_mode="thread_local"
                )
                with without_garbage_collection(), capture:
                    function()
                self._graph = graph
                self._on_capture()
            self._graph.replay()

    def _warm_up(self, function: Callable[[], None]) -> None:
        """cuBLAS sets itself up for a stream on first use, which a capture would not allow."""
        self._stream = torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function()
        torch.cuda.current_stream().wait_stream(self._stream)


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
