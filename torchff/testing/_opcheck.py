"""PyTorch's own checks of an operator: its schema, fake rule, autograd and compilation."""

from __future__ import annotations

from typing import Any

import torch

from ._compare import Arguments, real_names, require


def overload(operator: Any) -> Any:
    """What the dispatcher knows `operator` as, or None for a Python function."""
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return operator.default
    if isinstance(operator, torch._ops.OpOverload):
        return operator
    return getattr(operator, "_opoverload", None)  # from torch.library.custom_op


def with_leaves(arguments: Arguments) -> Arguments:
    return arguments | {n: arguments[n].clone().requires_grad_() for n in real_names(arguments)}


def opcheck(operator: Any, arguments: Arguments, **options: Any) -> None:
    """Takes from `arguments` those that the schema names."""
    schema = overload(operator)._schema.arguments
    values = {each.name: arguments.get(each.name, each.default_value) for each in schema}
    keywords = {each.name: values.pop(each.name) for each in schema if each.kwarg_only}
    results = torch.library.opcheck(overload(operator), tuple(values.values()), keywords, **options)
    require(set(results.values()) == {"SUCCESS"}, str(results))
