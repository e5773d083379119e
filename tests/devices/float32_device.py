"""A PyTorch device that, like Apple's MPS, has no float64 and no kernels of torchff's.

Importing this registers it for good, so only a process of its own may do so.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")
DEVICE = torch.device("toy:0")

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")
_KEYS = torch.DispatchKeySet(torch.DispatchKey.PrivateUse1)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise TypeError("this device has no float64")
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        tensor.values_on_cpu = values
        return tensor

    def __repr__(self):
        return f"DeviceTensor({self.values_on_cpu})"

    def tolist(self):
        return self.values_on_cpu.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator.namespace == "torchff":
            return operator.redispatch(_KEYS, *args, **kwargs or {})
        return _run(operator, args, kwargs or {})


def _unwrap(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.values_on_cpu if isinstance(value, DeviceTensor) else value


def _run(operator, args, kwargs):
    strangers = [each for each in tree_leaves(args) if type(each) is torch.Tensor and each.dim()]
    if strangers and operator is not aten.copy_.default:
        raise RuntimeError(f"{operator} got tensors on two devices")
    result = operator(*tree_map(_unwrap, args), **tree_map(_unwrap, kwargs))
    if operator._schema.is_mutable and "out" not in kwargs:
        return args[0]
    if (kwargs.get("device") or DEVICE).type == "cpu":
        return result.clone()  # what leaves a device shares no memory with it
    return tree_map(lambda each: DeviceTensor(each) if torch.is_tensor(each) else each, result)


def _implement(operator):
    _library.impl(operator, lambda *args, **kwargs: _run(operator, args, kwargs), "PrivateUse1")


def _copy_from(source, target, non_blocking=False):
    _unwrap(target).copy_(_unwrap(source))
    return target


_implement(aten.empty.memory_format)
_implement(aten.empty_strided.default)
_implement(aten.arange.default)
_library.impl("_copy_from", _copy_from, "PrivateUse1")
