"""The energies of atoms and of interactions."""

import numpy as np
import pytest
import torch
from torch.func import functional_call

import torchff

DOUBLE = {"dtype": torch.float64}
TYPES = np.arange(32) % 3 // 2
SIGMA, EPSILON = np.array([0.15, 0.19]), np.array([0.3, 0.7])


def with_tables(term):
    """Two terms of one energy: with σ and ε for each atom, and with tables of them."""
    options = {
        "cutoff": term.cutoff,
        "electrostatics": term.electrostatics,
        "switch_distance": term.switch_distance,
        "dispersion_correction": True,
        "exclusions": term.exclusions,
        "scaled_pairs": torchff.ScaledPairs(term.scaled_pairs),
        "exceptions": torchff.Exceptions(term.exception_pairs, 0.1, 0.25, 0.3),
    }
    tables = (SIGMA + SIGMA[:, None]) / 2, np.sqrt(EPSILON * EPSILON[:, None])
    return (
        torchff.Nonbonded(term.charges, SIGMA[TYPES], EPSILON[TYPES], **options),
        torchff.Nonbonded(term.charges, *tables, atom_types=TYPES, **options),
    )


@pytest.fixture
def openmm():
    return pytest.importorskip("openmm")


def openmm_energy(openmm, force, coords, box=None):
    system = openmm.System()
    for _ in coords:
        system.addParticle(1.0)
    if box is not None:
        system.setDefaultPeriodicBoxVectors(*box.tolist())
    system.addForce(force)
    platform = openmm.Platform.getPlatform("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(coords.tolist())
    return context.getState(energy=True).getPotentialEnergy()._value


@pytest.mark.parametrize("method", [None, torchff.ReactionField(), torchff.PME(3.0, (12, 12, 14))])
def test_the_parts_add_up(method, build, coords, box, assert_same):
    model = torchff.Model({"inner": build(electrostatics=method)})
    rows = model.interaction_energies(coords, box)
    for name, term in model.terms["inner"].terms.items():
        own = [each for key, each in rows.items() if key.split(".")[1] == name]
        assert_same(sum(each.energies.sum() for each in own), term(coords, box))
        assert_same(term.atom_energies(coords, box).sum(), term(coords, box))
    assert_same(model.atom_energies(coords, box).sum(), model(coords, box))
    assert ("inner.nonbonded.mesh" in rows) == isinstance(method, torchff.PME)
    assert rows["inner.nonbonded.tail"].atoms.shape == (1, 0)


def test_each_torsion_against_openmm(openmm, model, coords):
    rows = model.terms["torsion"].interaction_energies(coords)
    expected = []
    for atoms in rows.atoms.tolist():
        force = openmm.PeriodicTorsionForce()
        force.addTorsion(*atoms, 3, 0.4, 2.0)
        expected.append(openmm_energy(openmm, force, coords))
    assert rows.energies.tolist() == pytest.approx(expected, rel=1e-10)
    shares = model.terms["torsion"].atom_energies(coords)
    assert shares.tolist() == pytest.approx(np.repeat(expected, 4) / 4, rel=1e-10)


def test_an_atoms_pairs_against_openmm(openmm, build, coords, box):
    """In a sum over pairs, an atom's share is half of what goes when the atom is switched off."""
    term = build(electrostatics=torchff.ReactionField(), dispersion_correction=False)
    term = term.terms["nonbonded"]
    values = torch.stack([term.charges, term.sigma, term.epsilon], 1).tolist()
    special = dict.fromkeys(map(tuple, term.exclusions.tolist()), (0.0, 1.0, 0.0))
    special |= {(0, 3): (0.1, 0.25, 0.3), (4, 7): (-0.2, 0.25, 0.3)}
    for i, j in term.scaled_pairs.tolist():
        (qi, si, ei), (qj, sj, ej) = values[i], values[j]
        special[i, j] = qi * qj / 1.2, (si + sj) / 2, 0.5 * (ei * ej) ** 0.5

    def energy_without(atom):
        force = openmm.NonbondedForce()
        force.setNonbondedMethod(force.CutoffPeriodic)
        force.setCutoffDistance(0.9)
        force.setUseSwitchingFunction(True)
        force.setSwitchingDistance(0.7)
        force.setUseDispersionCorrection(False)
        for i, own in enumerate(values):
            force.addParticle(*((0, 1, 0) if i == atom else own))
        for pair, own in special.items():
            force.addException(*pair, *((0, 1, 0) if atom in pair else own))
        return openmm_energy(openmm, force, coords, box)

    shares, whole = term.atom_energies(coords, box).tolist(), energy_without(None)
    parts = term.interaction_energies(coords, box)
    for atom in (0, 5, 11, 30):
        lost = whole - energy_without(atom)
        own = [rows.energies[(rows.atoms == atom).any(1)].sum().item() for rows in parts.values()]
        assert (2 * shares[atom], sum(own)) == pytest.approx((lost, lost), rel=1e-8)


def test_each_ion_of_rock_salt_has_the_madelung_energy():
    sites = torch.cartesian_prod(*[torch.arange(2, **DOUBLE)] * 3)
    options = {"cutoff": 2.5, "electrostatics": torchff.PME(1.6, (32, 32, 32), 8)}
    term = torchff.Nonbonded((-1) ** sites.sum(1), 1.0, 0.0, coulomb_constant=1.0, **options)
    shares = term.atom_energies(sites, 2 * torch.eye(3, **DOUBLE))
    assert shares.tolist() == pytest.approx([-1.7475646 / 2] * 8, rel=1e-6)


def test_tables_give_the_shares_that_atoms_give(model, coords, box, assert_same):
    by_atom, by_type = with_tables(model.terms["nonbonded"])
    assert_same(by_type.atom_energies(coords, box), by_atom.atom_energies(coords, box))


def test_pairs_come_with_their_images(coords, box, assert_same):
    term = torchff.Slater([0] * 32, [[5.0]], [[2.0]], cutoff=2.5, **DOUBLE)
    atoms, energies, _, shifts = term.interaction_energies(coords, box)
    u = 2 * (coords[atoms[:, 1]] - coords[atoms[:, 0]] + shifts.to(box) @ box).norm(dim=1)
    assert_same(energies, 5 * (1 + u + u**2 / 3) * torch.exp(-u))
    assert len(atoms) == len(torchff.ops.neighbor_list(coords, box, 2.5)[0])
    assert (atoms[:, 0] == atoms[:, 1]).any()


class Weighted(torch.nn.Module):
    """Unequal weights, since the plain sum is only the energy again."""

    def __init__(self, term, method):
        super().__init__()
        self.term, self.method = term, method

    def forward(self, coords, box):
        found = getattr(self.term, self.method)(coords, box)
        if self.method == "atom_energies":
            return found @ torch.arange(len(found)).to(found).sin()
        return sum(rows.energies @ rows.atoms.sum(1).to(coords).cos() for rows in found.values())


@pytest.mark.parametrize("method", ["atom_energies", "interaction_energies"])
def test_derivatives_against_finite_differences(method, model, coords, box, rng):
    model.terms["tables"] = with_tables(model.terms["nonbonded"])[1]
    loss = Weighted(model, method)
    values = {"coords": coords.requires_grad_(), "box": box.requires_grad_()}
    values |= dict(loss.named_parameters())

    def at(coords, box, **parameters):
        return functional_call(loss, parameters, (coords, box))

    gradients = torch.autograd.grad(at(**values), list(values.values()))
    for (name, value), gradient in zip(values.items(), gradients, strict=True):
        with torch.no_grad():
            step = 1e-6 * value.abs().mean() * value.new_tensor(rng.normal(size=value.shape))
            change = (at(**values | {name: value + step}) - at(**values | {name: value - step})) / 2
        assert (gradient * step).sum().item() == pytest.approx(change.item(), rel=1e-4), name


def test_second_derivatives(model, coords, box, rng):
    loss, step = Weighted(model, "atom_energies"), torch.tensor(rng.normal(0, 1e-7, coords.shape))

    def gradient(x):
        return torch.autograd.grad(loss(x.requires_grad_(), box), x, create_graph=True)[0]

    expected = (gradient(coords + step) - gradient(coords - step)) / 2
    (found,) = torch.autograd.grad(gradient(coords), coords, step)
    assert (found - expected).norm() < 1e-6 * expected.norm()


@pytest.mark.parametrize("name", ["bond", "morse", "torsion"])
def test_a_row_with_no_stiffness_keeps_its_gradient(name, model, coords):
    term = model.terms[name]
    term.k.data[0] = 0
    leaves = [coords.requires_grad_(), *term.parameters()]
    found = torch.autograd.grad(term.atom_energies(coords).sum(), leaves)
    torch.testing.assert_close(found, torch.autograd.grad(term(coords), leaves))


def test_atoms_with_no_epsilon_keep_their_gradients(model, coords, box):
    term = model.terms["nonbonded"]
    for parameter in (term.epsilon, term.charges, term.exception_epsilon):
        parameter.data[::3] = 0
    leaves = [coords.requires_grad_(), *term.parameters()]
    expected = torch.autograd.grad(term(coords, box), leaves)
    by_rows = sum(rows.energies.sum() for rows in term.interaction_energies(coords, box).values())
    for total in (term.atom_energies(coords, box).sum(), by_rows):
        torch.testing.assert_close(torch.autograd.grad(total, leaves), expected)


def test_a_subclass_with_another_energy_is_not_divided(coords):
    class Doubled(torchff.HarmonicBond):
        def evaluate(self, coords, box, gradient):
            return [2 * each for each in super().evaluate(coords, box, gradient)]

    model = torchff.Model({"own": Doubled([[0, 1]], 0.1, 5.0, **DOUBLE)})
    for call in (model.atom_energies, model.interaction_energies):
        with pytest.raises(NotImplementedError, match="Doubled has an `evaluate` of its own"):
            call(coords)
