"""Named numbers that a whole term, or several, depend on: the λ of a free-energy path, say."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from . import arrays


class NamedParameters(nn.Module):
    """Parameters whose names need not suit an attribute: `named["k"]`."""

    names: list[str]

    def __init__(self, values: Mapping[str, nn.Parameter]) -> None:
        super().__init__()
        self.names = list(values)
        self.values = nn.ParameterList(values.values())

    def forward(self) -> list[Tensor]:
        """In the order of `names`."""
        return [value for value in self.values]  # noqa: C416, since a script has no list()

    @torch.jit.unused
    def __getitem__(self, name: str) -> nn.Parameter:
        if name not in self.names:
            raise KeyError(f"{name!r} is not among {self.names}")
        return self.values[self.names.index(name)]

    def extra_repr(self) -> str:
        return ", ".join(self.names)


class GlobalParameters(NamedParameters):
    """A term holds its own as `globals`. A scalar nn.Parameter is shared, and a number is not."""

    names: list[str]  # TorchScript reads the annotations of this class alone

    def __init__(self, values: Mapping[str, float | Tensor], dtype: torch.dtype) -> None:
        super().__init__({name: _scalar(name, each, dtype) for name, each in values.items()})


def as_mapping(
    given: GlobalParameters | Mapping[str, float | Tensor] | None,
) -> Mapping[str, float | Tensor]:
    if isinstance(given, GlobalParameters):
        return {name: given[name] for name in given.names}
    return given or {}


def _scalar(name: str, value: float | Tensor, dtype: torch.dtype) -> nn.Parameter:
    if not isinstance(value, nn.Parameter):
        return arrays.parameter(name, value, dtype=dtype)
    if value.dim() != 0 or value.dtype != dtype:
        raise ValueError(
            f"the global parameter {name} must be a scalar of {dtype},"
            f" got {value.dtype} of shape {tuple(value.shape)}"
        )
    return value


def global_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    found: dict[str, nn.Parameter] = {}
    for each in module.modules():
        for name in each.names if isinstance(each, GlobalParameters) else ():
            if found.setdefault(name, each[name]) is not each[name]:  # type: ignore[index]
                raise ValueError(
                    f"two terms have a global parameter {name} of their own: give both the same"
                    " nn.Parameter"
                )
    return found
