"""Replaying an update as one CUDA graph, in place of a hundred kernel launches."""

from collections.abc import Callable

import torch

_WARM_UP_CALLS = 3


class Graphed:
    """Each call does `function`'s work exactly once: eagerly at first, then by replay.

    The function must use fixed shapes and addresses, and must not read from the device.
    """

    def __init__(self, function: Callable[[], None], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        with torch.cuda.device(self._device):
            if self._calls < _WARM_UP_CALLS:
                self._warm_up()
                return
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._function()
            self._graph.replay()

    def _warm_up(self) -> None:
        """cuBLAS sets itself up for a stream on first use, which a capture would not allow."""
        self._calls += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function()
        torch.cuda.current_stream().wait_stream(self._stream)


def never_captured(optimiser: torch.optim.Optimizer) -> None:
    """At every step torch asks whether a graph is being captured, and asking starts CUDA, even
    in a run on the CPU. The name of that check varies with torch."""
    for kind in ("accelerator", "cuda"):
        setattr(optimiser, f"_{kind}_graph_capture_health_check", lambda: None)
