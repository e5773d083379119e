"""Ways to spoil one argument of a call, chosen by its type in the schema."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import torch
from ops.test_layouts import misaligned, sliced

HUGE = 2**40
INTEGERS = [-(2**63), -(2**31) - 1, -2, -1, 0, 1, 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1]
REALS = [0.0, -1.0, 5e-324, 1e-300, 1e-30, 1e-6, 1e6, 1e30, 1e300, math.inf, -math.inf]


class Demand(Enum):
    """What a call owes, besides a clear error or the same result as on plain copies."""

    NOTHING = auto()
    ANSWER = auto()  # an argument that is only read must be accepted
    REFUSAL = auto()
    REFERENCE = auto()
    NAN = auto()  # whatever is finite must be as it was without the NaN


class Mutation(NamedTuple):
    label: str
    change: Callable  # of the value, all the arguments and a `random.Random`
    demand: Demand = Demand.REFERENCE


def _with_element(tensor, value, rng):
    tensor = tensor.clone(memory_format=torch.contiguous_format)
    tensor.view(-1)[rng.randrange(tensor.numel())] = value
    return tensor


def _reversed_axes(tensor):
    axes = list(reversed(range(tensor.dim())))
    return tensor.permute(axes).contiguous().permute(axes)


def _at_an_odd_address(tensor):
    memory = bytearray(1) + tensor.contiguous().numpy().tobytes()
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)


def _stretched(tensor, axis, size):
    return tensor.narrow(axis, 0, 1).expand(*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])


def _resized(tensor, rng):
    axis = rng.randrange(tensor.dim())
    size = rng.choice([1, tensor.shape[axis] - 1, tensor.shape[axis] + 1])
    return tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])


def _mistyped(tensor, rng):
    others = [torch.float16, torch.bfloat16, torch.complex64, torch.int8, torch.int16]
    return tensor.to(rng.choice(others))


def _of_any_tensor(tensor):
    def plain(label, change, demand=Demand.REFERENCE):
        return Mutation(label, lambda x, _, rng: change(x, rng), demand)

    yield plain("transposed", lambda x, _: _reversed_axes(x), Demand.ANSWER)
    yield plain("sliced", lambda x, _: sliced(x), Demand.ANSWER)
    shifted = Demand.REFERENCE if tensor.dtype == torch.uint8 else Demand.ANSWER  # a list is opaque
    yield plain("one element into its memory", lambda x, _: misaligned(x), shifted)
    yield plain("one byte into its memory", lambda x, _: _at_an_odd_address(x), shifted)
    yield plain("mistyped", _mistyped, Demand.REFUSAL)
    yield plain("with two more axes", lambda x, _: x[None, None], Demand.REFUSAL)
    yield plain("with another axis", lambda x, _: x[None])
    yield plain("with a huge axis before", lambda x, _: x.expand(HUGE, *x.shape), Demand.REFUSAL)
    yield plain("with no frames", lambda x, _: x[None][:0])
    if tensor.dim() == 0:
        return
    yield plain("one number", lambda x, _: x.flatten()[0])
    yield plain("empty", lambda x, rng: x.narrow(rng.randrange(x.dim()), 0, 0))
    yield plain("resized", _resized)
    yield plain("expanded", lambda x, _: _stretched(x, 0, len(x)))
    yield plain("huge", lambda x, rng: _stretched(x, rng.randrange(x.dim()), HUGE), Demand.REFUSAL)
    yield plain("huge and empty", lambda x, _: x.new_empty(HUGE, 0, *x.shape[1:]))
    yield plain("empty and huge", lambda x, _: x.new_empty(0, HUGE, *x.shape[1:]))


def _of_reals(tensor):
    limits = torch.finfo(tensor.dtype)
    yield Mutation("one NaN", lambda x, _, rng: _with_element(x, math.nan, rng), Demand.NAN)
    for value in (0.0, -1.0, 1e9, 1e19, limits.max, math.inf, -math.inf):
        yield Mutation(f"one {value:g}", lambda x, _, rng, v=value: _with_element(x, v, rng))
    for factor in (0.0, -1.0, limits.tiny / 64, 1e-15, 1e15, limits.max / 64):
        yield Mutation(f"times {factor:g}", lambda x, *_, f=factor: x * f)


def _of_boxes():
    def flattened(box, height):
        flat = box.clone()
        flat[..., 2, :] = box[..., 0, :] + box[..., 1, :] + height * box[..., 2, :]
        return flat

    def scaled_row(box, factor, rng):
        return box * _with_element(box.new_ones(3, 1), factor, rng)

    def sheared(box, steps):
        return box + steps * box[..., :1, :] * box.new_tensor([[0], [1], [0]])

    for height in (0, 1e-12, 1e-8, 1e-5):
        yield Mutation(f"flat to {height:g}", lambda x, *_, h=height: flattened(x, h))
    for factor in (0, 1e-30, 1e-9, 1e9, 1e30):
        yield Mutation(f"a row times {factor:g}", lambda x, _, r, f=factor: scaled_row(x, f, r))
    for steps in (1e3, 1e8):
        yield Mutation(f"sheared by {steps:g}", lambda x, *_, s=steps: sheared(x, s))


def _of_indices(tensor):
    limits = torch.iinfo(tensor.dtype)
    for value in (each for each in INTEGERS if limits.min <= each <= limits.max):
        yield Mutation(f"one {value}", lambda x, _, rng, v=value: _with_element(x, v, rng))
    yield Mutation("one past the last", lambda x, _, rng: _with_element(x, x.max() + 1, rng))
    yield Mutation("all zero", lambda x, *_: 0 * x)
    yield Mutation("reversed", lambda x, *_: x.flatten().flip(0).view(x.shape))


def _of_cluster_lists():
    """The bytes are private, and no check could afford to prove them right: they owe safety."""

    def with_word(clusters, value, rng):
        words = clusters.clone().view(torch.int32)
        words[rng.randrange(rng.choice([min(48, len(words)), len(words)]))] = value
        return words.view(torch.uint8)

    def with_noise(clusters, _, rng):
        for _ in range(rng.choice([1, 20])):
            clusters = _with_element(clusters, rng.randrange(256), rng)
        return clusters

    yield Mutation("with other bytes", with_noise, Demand.NOTHING)
    for value in (-(2**31), -1, 0, 1, 5, 2**31 - 1):
        yield Mutation(
            f"with a word of {value}", lambda x, _, r, v=value: with_word(x, v, r), Demand.NOTHING
        )


def _aliased(tensor, arguments, rng):
    """A view of another argument's memory, whatever that holds."""
    size = tensor.numel() * tensor.element_size()
    others = [x for x in arguments.values() if torch.is_tensor(x) and x is not tensor]
    others = [x for x in others if x.is_contiguous() and x.numel() * x.element_size() >= size]
    if not others:
        return tensor
    return (
        rng.choice(others).view(-1).view(torch.uint8)[:size].view(tensor.dtype).view(tensor.shape)
    )


def _of_tensors(name, tensor):
    if tensor.numel() == 0:
        return
    yield from _of_any_tensor(tensor)
    if tensor.is_floating_point():
        yield from _of_reals(tensor)
    elif tensor.dtype == torch.uint8:
        yield from _of_cluster_lists()
    elif tensor.dtype != torch.bool:
        yield from _of_indices(tensor)
    if name == "box":
        yield from _of_boxes()


def _of_tensor_lists(tensors):
    yield Mutation("one fewer", lambda x, *_: x[1:], Demand.REFUSAL)
    yield Mutation("one more", lambda x, *_: x + x[:1], Demand.REFUSAL)
    for label, change, demand in _of_tensors("", tensors[0]):
        yield Mutation(label, lambda x, *rest, c=change: [c(x[0], *rest), *x[1:]], demand)


def _of_number_lists(values, choices):
    yield Mutation("empty", lambda *_: [])
    yield Mutation("longer", lambda x, *_: [*x, choices[-1]])
    for value in choices if values else []:
        yield Mutation(f"all {value}", lambda x, *_, v=value: [v] * len(x))
        yield Mutation(f"last {value}", lambda x, *_, v=value: [*x[:-1], v])


def mutations_of(argument, value):
    """For one argument of a schema, which has `value` in the sample."""
    kind = str(argument.type)
    if kind.startswith("Optional["):
        kind = kind.removeprefix("Optional[")[:-1]
        yield Mutation("None", lambda *_: None)
    elif kind == "Tensor":  # which the dispatcher lets through
        yield Mutation("None", lambda *_: None, Demand.REFUSAL)
    if kind == "Tensor" and value is None:
        yield Mutation(
            "another argument",
            lambda _, given, rng: rng.choice([x for x in given.values() if torch.is_tensor(x)]),
        )
    elif kind == "Tensor":
        yield from _of_tensors(argument.name, value)
        if is_written(argument):
            yield Mutation("aliased", _aliased, Demand.NOTHING)
    elif kind == "List[Tensor]":
        yield from _of_tensor_lists(value)
    elif kind.startswith("List["):
        choices = {"int": INTEGERS, "float": [*REALS, math.nan], "bool": [False]}[kind[5:-1]]
        yield from _of_number_lists(value, choices)
    else:
        for each in {"int": INTEGERS, "float": REALS, "bool": [not value]}[kind]:
            yield Mutation(str(each), lambda *_, v=each: v)
        if kind == "float":
            yield Mutation("NaN", lambda *_: math.nan, Demand.NAN)


def is_written(argument):
    return argument.alias_info is not None and argument.alias_info.is_write
