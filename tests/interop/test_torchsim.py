import pytest
import torch
from numpy.testing import assert_allclose

import torchff

ts = pytest.importorskip("torch_sim")

from ase.calculators.lj import LennardJones  # noqa: E402

from torchff.interop.torchsim import TorchffModel  # noqa: E402


def state_of(systems):
    return ts.io.atoms_to_state(systems, torch.device("cpu"), torch.float64)


@pytest.mark.parametrize("repeats", [(2, 2), (2, 3)], ids=["replicas", "concatenated"])
def test_against_the_lennard_jones_of_ase(repeats, argon, crystal):
    build, options = argon
    systems = [crystal(count, seed) for seed, count in enumerate(repeats)]
    models = [build(len(atoms)) for atoms in systems]
    given = models[:1] if len(set(repeats)) == 1 else torchff.concatenate(models)
    found = TorchffModel(*given, compute_stress=True)(state_of(systems))
    forces = found["forces"].split([len(atoms) for atoms in systems])
    for s, atoms in enumerate(systems):
        atoms.calc = LennardJones(**options)
        assert_allclose(forces[s], atoms.get_forces(), atol=1e-12)
        assert_allclose(found["stress"][s], atoms.get_stress(voigt=False), atol=1e-14)
        # Only the shift of ASE's pairs differs.
        assert_allclose(found["energy"][s], atoms.get_potential_energy(), 0.1)


def test_torchsim_relaxes_a_batch(argon, crystal):
    model = TorchffModel(argon[0](8))
    state = state_of([crystal(2, seed) for seed in range(2)])
    relaxed = ts.optimize(state, model, optimizer=ts.Optimizer.fire, max_steps=200)
    assert (model(relaxed)["energy"] < model(state)["energy"] - 1e-4).all()


def test_other_systems_are_refused(argon, crystal):
    state = state_of([crystal((2, 2, 1)), crystal((2, 2, 3))])
    with pytest.raises(ValueError, match=r"replicas of one system.*\[4, 12\] atoms"):
        TorchffModel(argon[0](8))(state)
    with pytest.raises(ValueError, match="the systems of batch"):
        TorchffModel(*torchff.concatenate([argon[0](12), argon[0](4)]))(state)
