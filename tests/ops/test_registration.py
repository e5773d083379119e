"""What PyTorch and a bare import see of the operators."""

import ast
import subprocess
import sys

import pytest
import torch
from numpy.testing import assert_allclose
from ops.cases import CASE, each_case
from ops.compare import assert_same_bits, evaluate, real_names

BARE_IMPORT = """
import torch, torchff_bond

def tensor(values):
    return torch.tensor(values, device={device!r})

coords = tensor([[0.0, 0.0, 0.0], [0.0, 2.0, 0.0]]).requires_grad_()
bonds, b0, k = tensor([[0, 1]]), tensor([1.5]).requires_grad_(), tensor([8.0]).requires_grad_()
energy = torch.ops.torchff.compute_harmonic_bond_energy(coords, bonds, b0, k)
energy.backward()
forces = torch.ones_like(coords)
torch.ops.torchff.compute_harmonic_bond_forces(coords, bonds, b0, k, forces)
print([each.tolist() for each in (energy, coords.grad, b0.grad, k.grad, forces)])
"""


def test_importing_one_extension_gives_differentiable_operators(backend):
    script = BARE_IMPORT.format(device=str(torch.get_default_device()))
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    energy, d_coords, d_b0, d_k, forces = ast.literal_eval(run.stdout)
    rounding = 1e-5 if backend == "cuda" else 0  # a card's square roots are approximate
    assert_allclose([energy, *d_b0, *d_k], [1, -4, 0.125], rounding)
    assert_allclose(d_coords, [[0, -4, 0], [0, 4, 0]], rounding)
    assert_allclose(forces, [[1, 5, 1], [1, -3, 1]], rounding)


@each_case()
def test_meta_tensors_give_the_shapes_and_dtypes_of_real_ones(case):
    arguments = case.arguments(dtype=torch.float32)
    on_meta = {n: v.to("meta") if torch.is_tensor(v) else v for n, v in arguments.items()}
    wanted = sum(1 << case.schema_names.index(name) for name in real_names(arguments))

    def described(given):
        results = [case.operator(**given), *case.twin(wanted, **given)]
        return [(each.shape, each.dtype, each.stride()) for each in results]

    assert described(on_meta) == described(arguments)


@each_case()
@pytest.mark.usefixtures("reproducible")
def test_inference_mode(case):
    arguments = case.arguments()
    expected = case.operator(**arguments)
    with torch.inference_mode():
        assert torch.equal(case.operator(**arguments), expected)


@pytest.mark.parametrize("name", ["periodic_torsion", "nonbonded_from_clusters-ewald", "pme"])
@pytest.mark.usefixtures("reproducible")
def test_a_full_graph_compiles_with_its_backward(name):
    case = CASE[name]
    arguments, operator = case.arguments(), case.operator
    torch.compiler.reset()
    compiled = torch.compile(lambda **given: operator(**given), backend="aot_eager", fullgraph=True)
    assert_same_bits(evaluate(compiled, arguments), evaluate(operator, arguments))
