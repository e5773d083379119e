"""A compiled pair term, with a parameter from each source."""

import copy
import pickle

import numpy as np
import pytest
import torch
from extend.kit_systems import (
    HEADERS,
    assert_like_openmm,
    assert_like_reference,
    on_the_cpu,
    scattered,
)

import torchff
from torchff.extend import loading

pytestmark = [on_the_cpu, pytest.mark.usefixtures("quick_builds")]

ATOMS, CUTOFF, EXCLUSIONS = 40, 0.9, [(0, 1), (2, 6)]
SOURCES = {"A": "table", "w": "ordered", "q": "product", "sigma": "mean"}
SOURCES |= {"epsilon": "geometric", "z": "atom", "scale": "global"}
PER_ATOM = ("q", "sigma", "epsilon", "z")


def reference(r, A, w12, w21, qq, sigma, epsilon, z1, z2, scale):
    return scale * (A + qq + w12 * z1 + w21 * z2) / (sigma + epsilon * r * r)


@pytest.fixture(scope="module")
def extension():
    return torchff.extend.load(
        HEADERS / "every_source.h", kind="pair", parameters=SOURCES, reference=reference
    )


@pytest.fixture
def values(rng):
    table = rng.uniform(1, 2, (3, 3))
    values = {name: rng.uniform(0.5, 1.5, ATOMS) for name in PER_ATOM}
    return values | {"A": table + table.T, "w": table, "scale": 0.7}


@pytest.fixture
def term(extension, values):
    return extension.term(np.arange(ATOMS) % 3, cutoff=CUTOFF, exclusions=EXCLUSIONS, **values)


def test_it_matches_openmm(term, values):
    openmm = pytest.importorskip("openmm")
    force = openmm.CustomNonbondedForce(
        "scale*(A(t1, t2) + q1*q2 + w(t1, t2)*z1 + w(t2, t1)*z2)"
        "/((sigma1 + sigma2)/2 + sqrt(epsilon1*epsilon2)*r^2)"
    )
    for name in ("t", *PER_ATOM):
        force.addPerParticleParameter(name)
    for atom in range(ATOMS):
        force.addParticle([atom % 3, *(values[name][atom] for name in PER_ATOM)])
    for name in ("A", "w"):
        force.addTabulatedFunction(name, openmm.Discrete2DFunction(3, 3, values[name].T.flatten()))
    for pair in EXCLUSIONS:
        force.addExclusion(*pair)
    force.addGlobalParameter("scale", values["scale"])
    force.addEnergyParameterDerivative("scale")
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    assert_like_openmm(term, force, *scattered(ATOMS))


def test_two_orders_of_derivatives_for_one_system_and_for_batches(term):
    assert_like_reference(term, *scattered(ATOMS), [0, 25, ATOMS])


def test_vmap_and_compile(term):
    coords, box = scattered(ATOMS)
    frames = torch.stack([coords, scattered(ATOMS, seed=1)[0]])
    energies, forces = term.energy_and_forces(frames, box)
    torch.testing.assert_close(torch.vmap(torch.func.grad(term), (0, None))(frames, box), -forces)
    compiled = torch.compile(term, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(frames, box), energies)


def test_two_atoms_in_one_place_have_a_hessian(extension):
    ones = dict.fromkeys(PER_ATOM, 1.0) | {"A": [[1.0]], "w": [[1.0]], "scale": 1.0}
    term = extension.term([0, 0], dtype=torch.float64, **ones)  # 4/(1 + r²)
    coords = torch.ones(2, 3, dtype=torch.float64)
    energy, forces = term.energy_and_forces(coords)
    assert energy == 4 and not forces.any()
    expected = torch.kron(coords.new_tensor([[-8, 8], [8, -8]]), torch.eye(3))
    torch.testing.assert_close(term.hessian(coords), expected)


def test_the_energy_of_each_pair(term):
    coords, box = scattered(ATOMS)
    frames = torch.stack([coords, scattered(ATOMS, seed=1)[0]])
    found = term.interaction_energies(frames, box)
    i, j = found.atoms.T
    r = (frames[found.systems, j] - frames[found.systems, i] + found.shifts.double() @ box).norm(
        dim=1
    )
    expected = reference(
        r, term.A[i % 3, j % 3], term.w[i % 3, j % 3], term.w[j % 3, i % 3], term.q[i] * term.q[j],
        (term.sigma[i] + term.sigma[j]) / 2, (term.epsilon[i] * term.epsilon[j]).sqrt(),
        term.z[i], term.z[j], 0.7,
    )  # fmt: skip
    torch.testing.assert_close(found.energies, expected)
    torch.testing.assert_close(term.atom_energies(frames, box).sum(1), term(frames, box))
    assert not term.atom_energies(100 * coords).any()


def test_a_simulation_records_its_calls_and_sees_a_global_change(term):
    coords, box = scattered(ATOMS)
    model = torchff.Model({"own": term}, masses=torch.full((ATOMS,), 12.0, dtype=torch.float64))
    simulation = torchff.Simulation(model, coords, box, torchff.VelocityVerlet(0.002))
    for scale in (0.7, 2.0):
        with torch.no_grad():
            term.globals["scale"].fill_(scale)
        simulation.step(20)
        expected = model.energy_and_forces(simulation.coords, box)[1]
        torch.testing.assert_close(simulation.forces, expected)
    assert len(simulation._forces.lists) == 1


def test_copies_work_and_files_never_compile(term, tmp_path, monkeypatch):
    coords, box = scattered(ATOMS)
    pickled = pickle.dumps(term)
    for each in (copy.deepcopy(term), pickle.loads(pickled)):
        torch.testing.assert_close(each(coords, box), term(coords, box))
    with pytest.raises(ValueError, match=r"term 'own': .*every_source.* state_dict"):
        torchff.save_model(torchff.Model({"own": term}), tmp_path / "model.torchff")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(loading, "_LOADED", {})
    with pytest.raises(RuntimeError, match=r"every_source: call torchff\.extend\.load first"):
        pickle.loads(pickled)


@pytest.mark.torchscript
def test_torchscript_refuses_it(term):
    with pytest.raises(RuntimeError, match="cannot hold the compiled term every_source"):
        torch.jit.script(torchff.Model({"own": term}))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"atom_types": None}, ValueError, "atom_types must be given, since A is a table"),
        ({"atom_types": [3] * ATOMS}, ValueError, "atom_types must hold indices from 0 to 2"),
        ({"A": np.tri(3)}, ValueError, "A must be a symmetric"),
        ({"q": [1.0, 2.0]}, ValueError, r"q must have shape \(40,\)"),
        ({"epsilon": -1.0}, ValueError, "epsilon must be zero or positive"),
        ({"scale": -1.0}, ValueError, r"must not change when its two atoms swap.* atoms \d+ and"),
        ({"cutof": 1.0}, TypeError, "takes the parameters A, w, .* got .*cutof"),
    ],
)
def test_bad_values(change, error, message, extension, values):
    with pytest.raises(error, match=message):
        extension.term(**{"atom_types": [0] * ATOMS, **values, **change})
