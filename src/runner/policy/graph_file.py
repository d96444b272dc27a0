"""Writing a torch module as ONNX or with torch.export, and checking what was written."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from runner.envs.pool import stack, take
from runner.envs.spaces import Space
from runner.errors import InputError, RunError, require
from runner.system.console import log_level
from runner.system.files import Output

Function = Callable[..., np.ndarray]  # of NumPy batches, or dicts of them

TOLERANCE = 1e-4  # times the size of the outputs, where that is above 1
OPSET = 18  # of ONNX
BATCH_SIZES = (1, 3, 64)
_LARGEST_SAMPLE = 1e9  # a wider bound stands for none


class About(NamedTuple):
    subject: str
    metadata: dict[str, str]  # it goes into the file
    remark: str = ""


class Exported(NamedTuple):
    path: Path
    about: About
    inputs: dict[str, str]  # each one's type and shape, by its name
    outputs: dict[str, str]
    difference: float  # the largest that the check found

    def __repr__(self) -> str:
        lines = [f"Exported {self.about.subject}, to {self.path}"]
        for label, tensors in (("Input", self.inputs), ("Output", self.outputs)):
            lines += [f"{label:<8}{name}: {form}" for name, form in tensors.items()]
        check = f"On random inputs, it differs from the original by at most {self.difference:.1g}."
        return "\n".join(filter(None, [*lines, check, self.about.remark]))


def _check_path(path: Path) -> None:
    if path.suffix not in _WRITERS:
        raise InputError(f"{path} has an unknown format. End the name in .onnx or .pt2.")
    for package in ("onnx", "onnxscript", "onnxruntime") if path.suffix == ".onnx" else ():
        require(package, "onnx", "Writing ONNX")


def export(
    module: nn.Module,
    inputs: Mapping[str, Space],
    output: str,
    original: Function,
    out: Output,
    about: About,
) -> Exported:
    """`inputs` are the module's arguments. `out` is written only if it agrees with `original`."""
    _check_path(out.path)
    batches = tuple(_samples(space, max(BATCH_SIZES)) for space in inputs.values())
    names = _input_names(inputs, output)
    # The exporters remark on their own internals, and on packages that they could have used.
    quiet = log_level("torch.onnx", logging.ERROR)
    with out.open() as scratch, quiet, warnings.catch_warnings(action="ignore"):
        try:
            write = _WRITERS[scratch.suffix]
            written = write(_trace(module, batches), scratch, names, output, about.metadata)
        except (RuntimeError, ValueError, TypeError) as error:
            cause = str(error).strip().split("\n")[0]
            raise RunError(
                f"The network cannot be exported ({type(error).__name__}: {cause}). A features "
                "extractor of your own must use only what torch.export can trace."
            ) from None
        difference = _compare(written, original, batches)
    forms = dict(zip(names, map(_form, tree_leaves(batches)), strict=True))
    return Exported(out.path, about, forms, {output: _form(original(*batches))}, difference)


def _form(batch: np.ndarray) -> str:
    return f"{batch.dtype} [{', '.join(map(str, ['N', *batch.shape[1:]]))}]"


def _samples(space: Space, count: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _samples(part, count) for key, part in space.items()}
    space = copy.deepcopy(space)
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
        low = np.where(space.low < -_LARGEST_SAMPLE, -np.inf, space.low)
        high = np.where(space.high > _LARGEST_SAMPLE, np.inf, space.high)
        space = spaces.Box(low, high, dtype=low.dtype.type)
    space.seed(0)
    return stack([space.sample() for _ in range(count)])


def _input_names(inputs: Mapping[str, Space], output: str) -> list[str]:
    """A Dict's parts go by their keys, with the argument's name before any that is taken."""
    names: list[str] = []
    for name, space in inputs.items():
        if not isinstance(space, spaces.Dict):
            names.append(name)
            continue
        taken = {*names, *inputs.keys() - {name}, output}
        names += [f"{name}.{key}" if key in taken else key for key in space]
    return names


def _trace(module: nn.Module, batches: tuple[Any, ...]) -> torch.export.ExportedProgram:
    example, rows = (
        tree_map(lambda values: torch.tensor(values[:2]), batches),
        torch.export.Dim("N"),
    )
    shapes = tree_map(lambda _: {0: rows}, example)
    return torch.export.export(module.eval().requires_grad_(False), example, dynamic_shapes=shapes)


def _write_pt2(
    program: Any, path: Path, names: list[str], output: str, metadata: dict[str, str]
) -> Function:
    program.example_inputs = None  # torch.export.load would unpickle them
    file = io.BytesIO()  # torch would report a full disk as a fault of its own
    torch.export.save(program, file, extra_files={"metadata.json": json.dumps(metadata)})
    path.write_bytes(file.getvalue())
    file.seek(0)
    module = torch.export.load(file).module()
    return lambda *batches: module(*tree_map(torch.tensor, batches)).numpy()


def _write_onnx(
    program: Any, path: Path, names: list[str], output: str, metadata: dict[str, str]
) -> Function:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    model: Any = torch.onnx.export(
        program, input_names=names, output_names=[output], opset_version=OPSET, verbose=False
    )
    model.model.metadata_props.update(metadata)
    graph = model.model.graph
    for value in [*graph.initializers.values(), *(each for node in graph for each in node.outputs)]:
        if value.name in names:  # a Dict's key, such as "linear", is also one of the graph's names
            value.name = f"network/{value.name}"
    path.write_bytes(model.model_proto.SerializeToString())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(*batches: Any) -> np.ndarray:
        return session.run(None, dict(zip(names, tree_leaves(batches), strict=True)))[0]

    return run


_WRITERS = {".onnx": _write_onnx, ".pt2": _write_pt2}


def _compare(written: Function, original: Function, batches: tuple[Any, ...]) -> float:
    """The largest difference between the two functions' outputs, which must be small."""
    expected = original(*batches)
    allowed = TOLERANCE * max(1, np.abs(expected).max())
    if expected.dtype.kind == "f" and np.array_equal(expected, original(*batches)):
        # Inputs far from 0 are coarse in float32, and the order of a sum then shows in its result.
        allowed += 10 * np.abs(original(*tree_map(_next_float32, batches)) - expected).max()
    found = [written(*(take(batch, slice(size)) for batch in batches)) for size in BATCH_SIZES]
    errors = (np.abs(each.astype(float) - expected[: len(each)]).max() for each in found)
    difference = float(np.max([*errors]))
    if not difference <= allowed:
        raise RunError(
            f"The exported network differs from the run's by up to {difference:.3g}, so it was "
            "not written. Check that a features extractor of your own gives the same output for "
            "the same input, or try the other format."
        )
    return difference


def _next_float32(values: np.ndarray) -> np.ndarray:
    return np.nextafter(values.astype(np.float32), np.inf) if values.dtype.kind == "f" else values
