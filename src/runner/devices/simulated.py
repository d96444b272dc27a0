"""`device=simulated`: computes on the CPU, and refuses what CUDA refuses.

Importing this module registers the device for the rest of the process, through an experimental
torch API. Only `resolve_device` and tests import it.
"""

from collections import Counter
from itertools import chain
from typing import Any

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing

from runner.errors import InputError

if not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"):
    raise InputError(
        f"device=simulated needs torch's Python backend API, which torch {torch.__version__} "
        "lacks. Install the torch of constraints.txt, or choose another device."
    )
backend_registration._setup_privateuseone_for_python_backend("simulated")

DEVICE = torch.device("simulated", 0)

# Copies "to_device" and "to_host", and "host_reads": all that makes a GPU's host wait for it.
traffic: Counter[str] = Counter()

aten = torch.ops.aten
_TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_READ_BY_HOST = {
    *(aten._local_scalar_dense, aten.equal, aten.allclose, aten.is_nonzero),
    *(aten.nonzero, aten.masked_select, aten._unique2),  # the result's shape depends on the data
}


class SimulatedTensor(torch.Tensor):
    """Claims to be on the device, and keeps its values in the CPU tensor `backing`."""

    backing: torch.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, backing: torch.Tensor) -> "SimulatedTensor":
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            backing.shape,
            strides=backing.stride(),
            storage_offset=backing.storage_offset(),
            dtype=backing.dtype,
            device=DEVICE,
        )
        self.backing = backing
        return self

    # With these two, Module.to() keeps its Parameter objects, as it does for CUDA. Without them,
    # an optimiser built before the move would go on training the CPU's copies.
    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["backing"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, torch.Tensor], *_: Any) -> "SimulatedTensor":
        return SimulatedTensor(inner["backing"])

    def __repr__(self) -> str:  # type: ignore[override]
        return f"simulated({self.backing!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(twin) if isinstance(self, torch.nn.Parameter) else twin

    def numpy(self, *, force: bool = False) -> Any:
        if force:
            return self.detach().cpu().numpy()
        raise TypeError(
            f"can't convert {DEVICE} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )

    def tolist(self) -> Any:
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        stays = torch.device(kwargs.get("device") or DEVICE).type == DEVICE.type
        _apply_cuda_rules(op, args, kwargs, stays)
        result = _on_cpu(op, args, kwargs)
        if op is aten.copy_.default:
            return args[0]
        if not stays or result is None:
            return result
        if not (op.is_view or op._schema.is_mutable):
            return _wrap(result)
        return return_and_correct_aliasing(op, args, kwargs, _wrap(result))


def _on_cpu(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return op(*_unwrap(args), **{name: _unwrap(value) for name, value in kwargs.items()})


def _wrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_wrap, value))
    return SimulatedTensor(value) if isinstance(value, torch.Tensor) else value


def _unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unwrap(item) for item in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.backing if isinstance(value, SimulatedTensor) else value


def _on_host(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not isinstance(value, SimulatedTensor)


def _apply_cuda_rules(op: Any, args: Any, kwargs: dict[str, Any], stays: bool) -> None:
    if op is aten.copy_.default:
        traffic["to_host"] += _on_host(args[0])
        traffic["to_device"] += _on_host(args[1])
        return
    traffic["to_host"] += op is aten._to_copy.default and not stays
    traffic["host_reads"] += op.overloadpacket in _READ_BY_HOST
    if op.overloadpacket in _TAKE_CPU_INDICES:
        indices = [index for index in args[1] if index is not None]
        traffic["to_device"] += sum(map(_on_host, indices))
        traffic["host_reads"] += sum(not _on_host(i) and i.dtype == torch.bool for i in indices)
        args = (args[0], *args[2:])
    # A 0-d CPU tensor may be read, like a Python number, but not written.
    written = kwargs.get("out", args[0] if op.overloadpacket.__name__.endswith("_") else None)
    groups = (a if isinstance(a, list | tuple) else [a] for a in (*args, *kwargs.values()))
    for value in chain.from_iterable(groups):
        if _on_host(value) and (value.dim() > 0 or value is written):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op} got {DEVICE} and a cpu "
                f"tensor of shape {tuple(value.shape)}. Create that tensor with device=..."
            )


def _empty(size: Any, dtype: Any = None, memory_format: Any = None, **_: Any) -> torch.Tensor:
    return SimulatedTensor(torch.empty(size, dtype=dtype, memory_format=memory_format))


def _empty_strided(size: Any, stride: Any, dtype: Any = None, **_: Any) -> torch.Tensor:
    return SimulatedTensor(torch.empty_strided(size, stride, dtype=dtype))


def _copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> Any:
    _apply_cuda_rules(aten.copy_.default, (target, source), {}, True)
    _unwrap(target).copy_(_unwrap(source))
    return target


def _factory(op: Any) -> Any:
    """For functions that would resize an empty tensor, which a wrapper cannot follow."""
    return lambda *args, **kwargs: _wrap(_on_cpu(op, args, kwargs))


_library = torch.library.Library("aten", "IMPL")
_library.impl("empty.memory_format", _empty, "PrivateUse1")
_library.impl("empty_strided", _empty_strided, "PrivateUse1")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
for _op in (aten.arange.default, aten.arange.start, aten.arange.start_step, aten.eye.default):
    _library.impl(_op, _factory(_op), "PrivateUse1")
