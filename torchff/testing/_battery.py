"""Chooses the checks that apply to an operator, runs them, and reports those that fail."""

from __future__ import annotations

import contextlib
import math
import textwrap
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from ..extend import Extension
from . import _invariances
from ._batches import check_batch
from ._compare import TOLERANCE, Energy, assert_agree, evaluate, in_precision, real_names, require
from ._derivatives import deterministic
from ._extensions import draw_arguments, reference_of
from ._opcheck import opcheck, overload, with_leaves
from ._sample import Sample, argument_names, connected, with_neighbors

# Up to here, gradcheck moves each element in turn.
_MOST_ELEMENTS = 1000


def _against_reference(sample: Sample, dtype: torch.dtype) -> None:
    """The reference works in float64, from the very values that the operator is given."""

    def reference(**given: Any) -> Tensor:
        assert sample.reference is not None
        return connected(sample.reference(**given), given)

    arguments = in_precision(sample.arguments, dtype)
    results = evaluate(sample.energy, arguments)
    require(results["energy"].dtype == dtype, f"the energy is {results['energy'].dtype}")
    expected = evaluate(reference, in_precision(arguments, torch.float64))
    assert_agree(results, expected, sample.slack * TOLERANCE[dtype], sample.least)


def _gradcheck(sample: Sample) -> None:
    sample.line.check_slopes()  # first, since it names the argument and the size of the error
    sample.line.gradcheck(fast=sum(map(Tensor.numel, sample.line.values)) > _MOST_ELEMENTS)


def _gradgradcheck(sample: Sample) -> None:
    sample.line.check_double_backward()
    sample.line.gradgradcheck()


def _opcheck(sample: Sample) -> None:
    opcheck(sample.operator, with_leaves(sample.complete(sample.arguments)))


# Each check, with all that it needs of a sample.
_CHECKS: dict[str, tuple[Callable[[Sample], None], set[str]]] = {
    "float64": (lambda sample: _against_reference(sample, torch.float64), {"reference"}),
    "float32": (lambda sample: _against_reference(sample, torch.float32), {"reference"}),
    "gradcheck": (_gradcheck, set()),
    "gradgradcheck": (_gradgradcheck, set()),
    "forward_mode": (lambda sample: sample.line.check_forward_mode(least=0.01), set()),
    "opcheck": (_opcheck, {"schema"}),
    "translation": (_invariances.check_translation, {"coords"}),
    "rotation": (_invariances.check_rotation, {"coords"}),
    "permutation": (_invariances.check_permutation, {"coords"}),
    "lattice": (_invariances.check_lattice, {"coords", "box"}),
    "strain": (_invariances.check_strain, {"coords", "box"}),
    "batch": (check_batch, {"coords", "offsets"}),
    "flat": (_invariances.check_flat, {"clusters", "offsets"}),
}


def _features(sample: Sample) -> set[str]:
    present = {name: sample.has(name) for name in ("coords", "box")}
    present |= {name: name in sample.names for name in ("clusters", "offsets")}
    present["reference"] = sample.reference is not None
    present["schema"] = overload(sample.operator) is not None
    return {name for name, found in present.items() if found}


def _on_neighbors(reference: Energy) -> Energy:
    return lambda **given: reference(**with_neighbors(given))


def _samples(
    operator: Any,
    arguments: Mapping[str, Any],
    reference: Energy | None,
    distance: float | None,
    device: torch.device | str | None,
    slack: float,
) -> list[Sample]:
    if isinstance(operator, Extension):
        if reference is not None:
            raise ValueError("an extension's reference is given to torchff.extend.load")
        cells = ("triclinic", "open", "unreduced")
        calls = [draw_arguments(operator, arguments, distance, cell) for cell in cells]
        operator, reference = operator.operator, reference_of(operator)
    else:
        if distance is not None:
            raise ValueError("distance is for an extension: here the sample's coords set it")
        calls = [dict(arguments)]
        if arguments.get("offsets") is not None:
            raise ValueError("the sample must be one system, got offsets")
        if "clusters" in arguments:
            raise ValueError("leave out clusters, and give any exclusions: the checks build lists")
        if reference is not None and "clusters" in argument_names(operator):
            reference = _on_neighbors(reference)

    def placed(value: Any) -> Any:
        return value.detach().to(device) if isinstance(value, Tensor) else value

    calls = [{name: placed(value) for name, value in call.items()} for call in calls]
    return [Sample(operator, in_precision(call, torch.float64), reference, slack) for call in calls]


def _validate(sample: Sample, checks: list[str]) -> None:
    """A fault of the sample is raised as such, and not as the failure of every check."""
    if not real_names(sample.arguments):
        raise ValueError("the sample holds no real tensor to differentiate for")
    if "energy" in real_names(sample.arguments):
        raise ValueError("an argument cannot be called energy, which is the name of the result")
    energy = sample.operator(**sample.complete(sample.arguments))
    if not isinstance(energy, Tensor) or energy.dim() != 0:
        found = f"shape {tuple(energy.shape)}" if isinstance(energy, Tensor) else type(energy)
        raise ValueError(f"the operator must return one energy of shape (), got {found}")
    if not energy.isfinite():
        raise AssertionError(f"the energy is {energy.item()} for this sample")
    if energy == 0:
        raise AssertionError("the energy is zero for this sample, so it would check nothing")
    if {"permutation", "batch"} & set(checks):
        _ = sample.per_atom


def check_operator(
    operator: Extension | Callable[..., Tensor],
    arguments: Mapping[str, Any],
    *,
    reference: Callable[..., Tensor] | None = None,
    distance: float | None = None,
    skip: Collection[str] = (),
    slack: float = 1.0,
    device: torch.device | str | None = None,
) -> tuple[str, ...]:
    """Runs the checks that torchff's own operators pass, and returns the names of those that ran.

    For an extension from `torchff.extend.load`, `arguments` gives each parameter a typical value
    or a range (low, high), and `distance` is the typical distance between neighboring atoms.
    For any other energy operator or function, `arguments` are those of a call on one small system,
    by name, and `reference` computes the same energy from them in plain PyTorch.

    `skip` names checks to leave out, `slack` multiplies the tolerances, and `device` is where the
    tensors go. One AssertionError lists every check that fails, with the size of its error.
    """
    skip = {skip} if isinstance(skip, str) else set(skip)
    if unknown := sorted(skip - set(_CHECKS)):
        raise ValueError(f"skip must name checks among {', '.join(_CHECKS)}, got {unknown[0]!r}")
    if not 0 < slack < math.inf:
        raise ValueError(f"slack must be positive and finite, got {slack}")
    sample, *other_cells = _samples(operator, arguments, reference, distance, device, slack)
    features = _features(sample)
    checks = [name for name in _CHECKS if name not in skip and _CHECKS[name][1] <= features]

    failures: dict[str, Exception] = {}
    on_cpu = all(sample.arguments[name].is_cpu for name in real_names(sample.arguments))
    # gradcheck wants equal bits from equal calls, and draws from torch's generator.
    reproducible = contextlib.nullcontext() if on_cpu else deterministic()
    with reproducible, torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        _validate(sample, checks)
        for name in checks:
            check, needs = _CHECKS[name]
            try:
                for each in (sample, *other_cells) if "reference" in needs else (sample,):
                    check(each)
            except Exception as error:  # an operator that raises has failed that check
                failures[name] = error
    if failures:
        raise AssertionError(_report(failures, len(checks))) from next(iter(failures.values()))
    return tuple(checks)


def _report(failures: dict[str, Exception], count: int) -> str:
    lines = [f"{len(failures)} of {count} checks failed"]
    for name, error in failures.items():
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        lines.append(f"  {name}: {kind}{textwrap.shorten(str(error), 600)}")
    return "\n".join(lines)
