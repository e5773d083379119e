"""One call with a spoiled argument, and the judgement of what it does."""

import functools
import random
import re
from unittest import mock

import torch
from ops.cases import SKIN
from soundness.hostile_mutations import Demand, is_written, mutations_of
from soundness.hostile_samples import SAMPLES, names_of, schema_of

from torchff import ops, reference
from torchff.ops import _fallback
from torchff.ops._conjugate_gradients import ConvergenceError
from torchff.ops._rules import LAYOUTS

TOLERANCE = {torch.float64: 1e-5, torch.float32: 2e-3}
# Any device without kernels of its own gets the PyTorch reference.
ON_ANOTHER_DEVICE = torch._C.DispatchKeySet(torch._C.DispatchKey.Lazy)
# Moments are promoted when they are packed, moduli are only compared, and `like` names a device.
LENIENT = {
    "mistyped": ("q", "p", "t", "xmoduli", "ymoduli", "zmoduli", "x", "y", "z", "like"),
    "with two more axes": ("like", "program"),
    "one more": ("tensors",),
}

# The formulas mean nothing here, and a kernel and its reference need not agree: negative radii,
# rows that may repeat an atom, angles of 1e9 radians, and lengths far below any distance.
MEANINGLESS = re.compile(
    r"(born_)?radii (one|times) -1|(angles|torsions|torsion_pairs) (all zero|one [01],)"
    r"|psi0 (one|times) [\d.]+e\+|switch_distance \de-|(ewald_)?alpha (1e\+|1000000)"
)


class Finding(Exception):
    pass


def _operator(name):
    namespace, _, name = name.rpartition("::")
    return getattr(getattr(torch.ops, namespace or "torchff"), name).default


def _map_tensors(function, arguments):
    def mapped(value):
        if isinstance(value, list):
            return list(map(mapped, value))
        return function(value) if torch.is_tensor(value) else value

    return {name: mapped(value) for name, value in arguments.items()}


def _copies(arguments):
    return _map_tensors(lambda x: torch.empty(x.shape, dtype=x.dtype).copy_(x), arguments)


def _results(name, arguments):
    """What a call returns, and then what it has written."""
    returned = _operator(name)(*arguments.values())
    returned = returned if isinstance(returned, list | tuple) else [returned]
    written = [arguments[each.name] for each in schema_of(name) if is_written(each)]
    return [each for each in (*returned, *written) if torch.is_tensor(each)]


def _by_reference(name, arguments, dtype):
    """The results, or None for an operator without a reference."""
    given = _map_tensors(lambda x: x.to(dtype) if x.is_floating_point() else x, _copies(arguments))
    if name.endswith("_add_gradient"):
        total, twin = given.pop("total"), name[1:].replace("_add_gradient", "_and_gradients")
        return [total + _by_reference(twin, {"wanted": 1} | given, dtype)[1]]
    if re.sub("_(and_gradients|tangents)$", "", name) not in LAYOUTS:
        return None
    with mock.patch.object(_fallback, "_check"):  # which would run the kernel under test
        returned = _operator(name).redispatch(ON_ANOTHER_DEVICE, *given.values())
    return returned if isinstance(returned, list) else [returned]


def _largest(tensor):
    return tensor.double().nan_to_num(0, 0, 0).abs().max().item() if tensor.numel() else 0.0


def _is_lost_in_rounding(given):
    """Whether the atoms all but coincide, or are too far out to have a place in their cell."""
    coords, box = given.get("coords"), given.get("box")
    if coords is not None and coords.numel() and _largest(coords) < 1e-9:
        return True
    if coords is None or box is None or box.numel() == 0:
        return False
    step = _largest(coords) * torch.finfo(coords.dtype).eps
    return step > 1e-3 * box.double().norm(dim=-1).min()


@functools.cache
def _names_in_errors(name):
    """An operator that is made of others passes their errors on."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    is_native = "::" not in name and has_kernel(f"torchff::{name}", "CPU")
    return {each for own in ([name] if is_native else SAMPLES) for each in names_of(own)}


class Trial:
    """The operator's name, the seed and the number decide all about it."""

    def __init__(self, name, seed, number):
        self.name, self.rng = name, random.Random(f"{name} {seed} {number}")
        self.dtype = self.rng.choice([torch.float32, torch.float64])
        self.sample = self.rng.choice(SAMPLES[name])(self.dtype)
        choices = [
            (argument, mutation)
            for argument in schema_of(name)
            for mutation in mutations_of(argument, self.sample[argument.name])
        ]
        self.argument, self.mutation = self.rng.choice(choices)
        # Otherwise new coordinates or a new box would only ever meet an outdated list.
        self.lists_again = (
            {"clusters", "coords"} <= self.sample.keys()
            and self.argument.name in ("coords", "box", "cutoff")
            and self.mutation.demand is Demand.REFERENCE
            and self.rng.random() < 0.7
        )

    def __str__(self):
        again = ", with a new list" * self.lists_again
        return f"{self.argument.name} {self.mutation.label}{again}, in {self.dtype}"

    def run(self):
        """Returns how it passed, or raises a `Finding`."""
        given, spoiled = _copies(self.sample), self.argument.name
        given[spoiled] = self.mutation.change(given[spoiled], given, self.rng)
        demand = self.mutation.demand
        plain = None if demand is Demand.REFUSAL else _copies(given)
        try:
            if self.lists_again:
                geometry = {each: given[each] for each in ("coords", "box", "cutoff", "offsets")}
                given["clusters"] = plain["clusters"] = ops.cluster_list(**geometry, skin=SKIN)
            results = _results(self.name, given)
        except Exception as error:
            self._judge_error(error, demand)
            return "refused"
        if demand is Demand.REFUSAL and spoiled not in LENIENT.get(self.mutation.label, ()):
            raise Finding("it was accepted")
        if plain is None or (demand is Demand.NOTHING and not is_written(self.argument)):
            return "survived"
        self._compare_bits(results, _results(self.name, _copies(plain)))
        if demand is Demand.NAN:
            self._compare_finite(results)
        elif demand is Demand.REFERENCE and self._compare_with_reference(results, plain):
            return "right"
        return "consistent"

    def _judge_error(self, error, demand):
        text = f"{type(error).__name__}: {str(error)[:200]}"
        if self.name == "_device_mailbox" and isinstance(error, NotImplementedError):
            return  # it has a kernel for CUDA alone
        if (
            self.mutation.label == "None"
            and "no tensor arguments" in text
            and isinstance(error, NotImplementedError)
        ):
            return  # the dispatcher has no device to go by
        if isinstance(error, ConvergenceError):
            return
        if not isinstance(error, ValueError):
            raise Finding(f"it raised {text}") from error
        if not set(re.findall(r"\w+", str(error))) & (_names_in_errors(self.name) | {"memory"}):
            raise Finding(f"no argument is named in {text}") from error
        as_it_is = is_written(self.argument) or self.argument.name == "program"  # never copied
        if demand is Demand.ANSWER and not as_it_is:
            raise Finding(f"good input was refused with {text}") from error

    def _compare_bits(self, results, expected):
        for place, (own, other) in enumerate(zip(results, expected, strict=True)):
            if (
                own.shape != other.shape
                or not ((own == other) | (own != own) & (other != other)).all()
            ):
                raise Finding(f"result {place} differs from that for plain copies")

    def _compare_finite(self, results):
        if self.name == "_advance_atoms" and results[-1].any():
            return  # it has reported the fault
        expected = _results(self.name, _copies(self.sample))
        for place, (own, other) in enumerate(zip(results, expected, strict=True)):
            error = _largest(own - other)
            if error > TOLERANCE[self.dtype] * _largest(other):
                raise Finding(f"result {place} is finite, but the NaN has moved it by {error:.3g}")

    def _compare_with_reference(self, results, given):
        """An element may overflow, but one that is finite must be right."""
        if self.name == "build_neighbor_list":
            return self._compare_pairs(results, given)
        if _is_lost_in_rounding(given) or MEANINGLESS.match(str(self)):
            return False
        expected = self._reference(given)
        if expected is None:
            return False
        wrong = self._wrong(results, expected, [0.0] * len(results))
        if wrong:
            wrong = self._wrong(results, expected, self._allowances(given, expected))
        if wrong:
            raise Finding(wrong)
        return True

    def _reference(self, given, dtype=torch.float64):
        try:
            return _by_reference(self.name, given, dtype)
        except (RuntimeError, ArithmeticError):  # as for a power that overflows in Python
            return None

    def _wrong(self, results, expected, allowances):
        for place, (own, other, more) in enumerate(zip(results, expected, allowances, strict=True)):
            if own.shape != other.shape:
                return f"result {place} has the shape {own.shape}, not {other.shape}"
            error, size = _largest(own - other), _largest(other)
            if error > TOLERANCE[self.dtype] * size + more:
                return f"result {place} is off by {error:.3g} in {size:.3g}"
        return None

    def _allowances(self, given, expected):
        """For the rounding of the input, for what the reference itself loses in this precision, and
        for results that are negligible beside the sample's."""
        usual = _results(self.name, _copies(self.sample))
        # Terms of the size of the largest result may have cancelled in the others.
        cancelled = 100 * torch.finfo(self.dtype).eps * max(map(_largest, expected))
        allowances = [TOLERANCE[self.dtype] * _largest(each) + cancelled for each in usual]
        allowances += [0.0] * (len(expected) - len(allowances))
        rounding, generator = 4 * torch.finfo(self.dtype).eps, torch.Generator().manual_seed(0)

        def shaken(x):
            if not x.is_floating_point():
                return x
            return x * (
                1 + rounding * torch.randn(x.shape, generator=generator, dtype=torch.float64)
            )

        others = [self._reference(_map_tensors(shaken, given)) for _ in range(3)]
        for moved in filter(None, [*others, self._reference(given, self.dtype)]):
            for place, (own, other) in enumerate(zip(moved, expected, strict=True)):
                allowances[place] += 10 * _largest(own.nan_to_num(0, 0, 0) - other)
        return allowances[: len(expected)]

    def _compare_pairs(self, results, given):
        """Brute force needs a box, coordinates and a cutoff of the usual size."""
        if self.argument.name in ("coords", "box") or given["cutoff"] > 10:
            return False
        found, expected = (
            sorted(torch.cat([pairs, shifts.long()], 1).tolist())
            for pairs, shifts in (results, reference.neighbor_list(**given))
        )
        if found != expected:
            raise Finding(f"its {len(found)} pairs are not the {len(expected)} of brute force")
        return True
