"""Strided, padded and empty inputs."""

import pytest
import torch
from ops.cases import each_case, each_case_with, each_precision
from ops.compare import (
    TOLERANCE,
    assert_agree,
    assert_all_zero,
    assert_same_bits,
    evaluate,
    real_names,
)

from torchff import ops


def transposed(tensor):
    return tensor.t().contiguous().t()


def sliced(tensor):
    return torch.stack([torch.zeros_like(tensor), tensor], -1)[..., 1]


def misaligned(tensor):
    """Contiguous, but one element past where an allocation would start."""
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)


def tensor_names(arguments):
    """A cluster list is opaque: it is passed on as it came."""
    return [
        name
        for name, value in arguments.items()
        if isinstance(value, torch.Tensor) and name != "clusters"
    ]


@pytest.mark.parametrize("layout", [transposed, sliced, misaligned])
@each_case()
@pytest.mark.usefixtures("reproducible")
def test_strided_inputs(case, layout):
    arguments = case.arguments(dtype=torch.float32)
    strided = arguments | {name: layout(arguments[name]) for name in tensor_names(arguments)}
    assert_same_bits(evaluate(case.operator, strided), evaluate(case.operator, arguments))


@each_case()
@pytest.mark.usefixtures("reproducible")
def test_expanded_parameters(case):
    arguments = case.arguments()
    names = set(tensor_names(arguments)) - {"coords", "box", "shifts", "frames", case.rows_name}
    expanded = {name: arguments[name][:1].expand_as(arguments[name]) for name in names}
    copies = {name: value.contiguous() for name, value in expanded.items()}
    assert_same_bits(
        evaluate(case.operator, arguments | expanded), evaluate(case.operator, arguments | copies)
    )


@each_case()
def test_inputs_are_left_alone(case):
    arguments = case.arguments()
    copies = {name: value.clone() for name, value in arguments.items() if torch.is_tensor(value)}
    evaluate(case.operator, arguments)
    assert_same_bits(arguments, copies)


@each_precision
@each_case(lambda case: case.allows_padding)
def test_padding_rows_contribute_nothing(case, dtype):
    # The run of padding is longer than one of the driver's blocks.
    arguments = case.arguments(dtype=dtype, rows=200)
    pairs = arguments["pairs"]
    pairs[::3, 0] = pairs[::5, 1] = pairs[50:150] = pairs[-1] = -1
    padding = (pairs < 0).any(1)
    per_row = [name for name in tensor_names(arguments) if len(arguments[name]) == len(pairs)]
    compact = arguments | {name: arguments[name][~padding] for name in per_row}
    parameters = set(per_row) & set(real_names(arguments))
    for name in parameters:
        arguments[name][padding] = torch.nan

    results = case.check(arguments)
    for name in parameters:
        assert not results[name][padding].any()
        results[name] = results[name][~padding]
    assert_agree(results, evaluate(case.operator, compact), TOLERANCE[dtype])


def assert_zero_with_the_right_shapes(case, arguments):
    results = evaluate(case.operator, arguments)
    assert_all_zero(results)
    assert results.pop("energy").shape == ()
    for name, gradient in results.items():
        assert gradient.shape == arguments[name].shape


def needs_a_partner(case):
    """Whether one atom alone has no energy."""
    return not case.needs_box and "frames" not in case.schema_names


def first_atoms(case, count, cell):
    arguments = case.arguments(cell, rows=0)
    for name in tensor_names(arguments):
        if len(arguments[name]) == 64:
            arguments[name] = arguments[name][:count]
    if case.on_clusters:
        arguments["clusters"] = ops.cluster_list(
            arguments["coords"], arguments["box"], arguments["cutoff"]
        )
    return arguments


@each_precision
@each_case(lambda case: case.rows_name)
def test_no_rows(case, dtype):
    assert_zero_with_the_right_shapes(case, case.arguments(dtype=dtype, rows=0))


@each_case()
def test_no_atoms(case):
    assert_zero_with_the_right_shapes(case, first_atoms(case, 0, "triclinic"))


@pytest.mark.parametrize("cell", ["open", "triclinic"])
@each_case(needs_a_partner)
def test_one_atom(case, cell):
    assert_zero_with_the_right_shapes(case, first_atoms(case, 1, cell))


@each_case_with("pairs", "cutoff")
def test_no_pair_within_the_cutoff(case):
    assert_zero_with_the_right_shapes(case, case.arguments() | {"cutoff": 0.01})


@each_case(needs_a_partner)
def test_second_derivatives_of_nothing_are_zero(case):
    arguments = first_atoms(case, 1, "triclinic")
    leaves = {name: arguments[name].clone().requires_grad_() for name in real_names(arguments)}
    energy = case.operator(**arguments | leaves)
    gradients = torch.autograd.grad(energy, list(leaves.values()), create_graph=True)
    products = torch.autograd.grad(sum(g.sum() for g in gradients), list(leaves.values()))
    assert_all_zero(dict(zip(leaves, products, strict=True)))
