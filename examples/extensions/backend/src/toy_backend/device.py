"""A pretend accelerator, so that the example runs anywhere. A real back end has its own.

Its tensors keep their values in the host's memory, and PyTorch's operators run on those. Like
Apple's MPS, it has no float64. It takes PrivateUse1, the dispatch key for devices from outside
PyTorch, for the whole process.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")
DEVICE, KEY = torch.device("toy:0"), "PrivateUse1"

# PyTorch saves the random state of whatever accelerator there is. This one's is the host's.
_module: Any = torch.get_device_module(DEVICE)
_module.get_rng_state = lambda device=None: torch.get_rng_state()
_module.set_rng_state = lambda state, device=None: torch.set_rng_state(state)


class ToyTensor(Tensor):
    memory: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, memory: Tensor) -> "ToyTensor":
        if memory.dtype == torch.float64:
            raise TypeError("the toy device has no float64")
        layout = memory.shape, memory.stride(), memory.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=memory.dtype, device=DEVICE)
        tensor.memory = memory
        return tensor

    def __repr__(self) -> str:  # type: ignore[override]
        return f"ToyTensor({self.memory})"

    def tolist(self) -> list[Any]:
        return self.memory.tolist()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operator.namespace == "aten":
            return _run_on_host(operator, *args, **kwargs or {})
        # As for a real device, the dispatcher picks the kernel of any other operator.
        keys = torch.DispatchKeySet(torch.DispatchKey.PrivateUse1)
        return operator.redispatch(keys, *args, **kwargs or {})


def as_array(tensor: Tensor) -> np.ndarray:
    """What a kernel sees of a tensor: its memory, with no copy."""
    return _on_host(tensor).detach().numpy()


def from_array(values: np.ndarray) -> Tensor:
    return ToyTensor(torch.tensor(values, dtype=torch.float32, device="cpu"))


def _on_host(value: Any) -> Any:
    if isinstance(value, ToyTensor):
        return value.memory
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _run_on_host(operator: Any, *args: Any, **kwargs: Any) -> Any:
    result = operator(*tree_map(_on_host, args), **tree_map(_on_host, kwargs))
    if operator._schema.is_mutable:
        target = kwargs.get("out", args[0] if args else None)
        if isinstance(target, ToyTensor) and target.shape != target.memory.shape:
            raise NotImplementedError(f"{operator} resizes a tensor, which this device cannot do")
        return target
    leaves_device = (kwargs.get("device") or DEVICE).type != DEVICE.type
    return tree_map_only(Tensor, Tensor.clone if leaves_device else ToyTensor, result)


def _copy(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    _on_host(target).copy_(_on_host(source))
    return target


# These make a tensor on the device, so there is no ToyTensor yet to catch the call.
_aten, _library = torch.ops.aten, torch.library.Library("aten", "IMPL")
for _factory in (_aten.empty.memory_format, _aten.empty_strided.default, _aten.arange.default):
    _library.impl(_factory, partial(_run_on_host, _factory), KEY)
_library.impl("_copy_from", _copy, KEY)
