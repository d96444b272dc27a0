"""Replaying an update as one CUDA graph, in place of a hundred kernel launches."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_WARM_UP_CALLS = 3


class Graph:
    """Each `run` does the function's work exactly once: eagerly at first, then by replay.

    It must be the same function every time, use fixed shapes and addresses, and read nothing from
    the device. It is not kept, because its owner keeps this graph.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def run(self, function: Callable[[], None]) -> None:
        with torch.cuda.device(self._device):
            if self._calls < _WARM_UP_CALLS:
                self._warm_up(function)
                return
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with (
                    without_garbage_collection(),
                    torch.cuda.graph(self._graph, stream=self._stream),
                ):
                    function()
            self._graph.replay()

    def _warm_up(self, function: Callable[[], None]) -> None:
        """cuBLAS sets itself up for a stream on first use, which a capture would not allow."""
        self._calls += 1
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
