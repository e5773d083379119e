"""The losses of frame-by-frame targets, against OpenMM and sums written out in NumPy."""

from functools import partial

import numpy as np
import pytest
import torch

openmm = pytest.importorskip("openmm")
from fit import molecules  # noqa: E402
from openmm import app  # noqa: E402

from torchff import fit  # noqa: E402

FRAMES = 10
BAR = 1e5 * 1e-27 * 6.02214076e23 / 1000  # kJ/(mol·nm³)
TARGETS = {
    "absolute": fit.Energies,
    "lowest": partial(fit.Energies, kind="relative"),
    "mean": partial(fit.Energies, kind="relative", zero="mean"),
    "interaction": partial(fit.Energies, kind="interaction"),
    "forces": fit.Forces,
    "dipoles": fit.Dipoles,
}


def openmm_values(xml, pdb, frames, box=None):
    method = app.NoCutoff if box is None else app.CutoffPeriodic
    system = app.ForceField(str(xml)).createSystem(
        app.PDBFile(str(pdb)).topology, method, nonbondedCutoff=0.55, rigidWater=False
    )
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    if box is not None:
        context.setPeriodicBoxVectors(*box)
    energies, forces = [], []
    for frame in frames:
        context.setPositions(frame)
        state = context.getState(energy=True, forces=True)
        energies.append(state.getPotentialEnergy()._value)
        forces.append(state.getForces(asNumpy=True)._value)
    return np.array(energies), np.array(forces)


class Dimer:
    """Methanol and water, with OpenMM's values, and labels that differ from them by `errors`."""

    def __init__(self, folder):
        self.folder, self.xml = folder, molecules.write_forcefield(folder)
        self.parameters = fit.Parameters(
            [self.xml], [fit.Trained("bond.k"), fit.Trained("nonbonded.charges")]
        )
        pdb = molecules.write_pdb(folder, "methanol", "water", spacing=0.35)
        self.molecule = self.parameters.add(pdb)
        self.water = self.parameters.add(molecules.write_pdb(folder, "water"))
        cell = molecules.write_pdb(folder, "methanol", "water", name="cell", box=1.2, spacing=0.35)
        self.cell = self.parameters.add(cell, nonbonded="cutoff-periodic", cutoff=0.55)
        self.coords = coords = molecules.shaken(self.molecule.coords, FRAMES, 0.003).numpy()
        energy, forces = openmm_values(self.xml, pdb, coords)
        alone = sum(
            openmm_values(self.xml, molecules.write_pdb(folder, name), coords[:, atoms])[0]
            for name, atoms in [("methanol", slice(6)), ("water", slice(6, 9))]
        )
        charges = np.array([a[2] for name in ("methanol", "water") for a in molecules.ATOMS[name]])
        self.true = {
            "energy": energy,
            "interaction": energy - alone,
            "forces": forces,
            "dipole": charges @ coords,
        }
        generator = np.random.default_rng(0)
        self.errors = {k: generator.normal(size=v.shape) for k, v in self.true.items()}
        self.labels = {k: v - self.errors[k] for k, v in self.true.items()}
        self.weights = generator.uniform(0.5, 2, FRAMES)

    def data(self, **changes):
        labels = {**self.labels, "weights": self.weights, **changes}
        return fit.Dataset(self.molecule, self.coords, **labels)

    def with_gradient(self, loss):
        leaves = list(self.parameters.parameters())
        parts = torch.autograd.grad(loss, leaves, materialize_grads=True)
        return torch.cat([loss.detach()[None], *(each.flatten() for each in parts)])


@pytest.fixture(scope="module")
def dimer(tmp_path_factory):
    return Dimer(tmp_path_factory.mktemp("dimer"))


def whole_loss(target):
    return target.loss(range(len(target)))


@pytest.mark.parametrize("kind", TARGETS)
def test_the_loss_is_a_weighted_mean_square(dimer, kind):
    label = {"interaction": "interaction", "forces": "forces", "dipoles": "dipole"}
    errors, weights = dimer.errors[label.get(kind, "energy")], dimer.weights.copy()
    if kind == "mean":
        errors = errors - np.average(errors, weights=weights)
    if kind == "lowest":
        lowest = dimer.labels["energy"].argmin()
        errors, weights[lowest] = errors - errors[lowest], 0
    expected = np.average(np.square(errors).reshape(FRAMES, -1).mean(1), weights=weights)
    target = TARGETS[kind](dimer.data(), weight=3, scale=2)
    assert whole_loss(target).item() == pytest.approx(3 * expected / 4, rel=1e-6)
    (comparison,) = target.compare()
    got = comparison.predicted - comparison.reference
    np.testing.assert_allclose(got, errors[weights > 0].ravel(), atol=1e-5)


@pytest.mark.parametrize("kind", TARGETS)
def test_loss_and_gradient_add_over_pieces(dimer, kind):
    coords, generator = molecules.shaken(dimer.water.coords, 5), np.random.default_rng(1)
    energy, forces = generator.normal(size=5), generator.normal(size=(5, 3, 3))
    water = fit.Dataset(dimer.water, coords, energy=energy, forces=forces, dipole=forces[:, 0])
    mixed = fit.Dataset._of_samples("mixed", water._samples + dimer.data()._samples)
    for target in TARGETS[kind](dimer.data() if kind == "interaction" else mixed).split(0.4, 0):
        order = generator.permutation(len(target))
        parts = [dimer.with_gradient(target.loss(each)) for each in (order[:1], order[1:])]
        torch.testing.assert_close(sum(parts), dimer.with_gradient(whole_loss(target)))
        assert target.loss([]) == 0


def test_stress_against_openmms_energy_under_strain(dimer):
    box, step, stress = np.eye(3) * 1.2, 1e-6, np.zeros((3, 3))
    for row, column in zip(*np.tril_indices(3), strict=True):
        energies = []
        for size in (step, -step):
            strain = np.eye(3)
            strain[row, column] += size
            frames = dimer.coords[:1] @ strain
            energies += [
                *openmm_values(dimer.xml, dimer.folder / "cell.pdb", frames, box @ strain)[0]
            ]
        slope = (energies[0] - energies[1]) / (2 * step)
        stress[row, column] = stress[column, row] = slope / 1.2**3 / BAR
    data = fit.Dataset(dimer.cell, dimer.coords[:1], box, stress=stress[None] + 50)
    assert whole_loss(fit.Stress(data, scale=100)).item() == pytest.approx(0.25, rel=1e-3)


@pytest.mark.parametrize("zero", ["lowest", "mean"])
def test_validation_does_not_reach_training(dimer, zero):
    held = sorted(dimer.data()._held_out(0.3, 5))
    assert len(held) == 3
    changed = dimer.labels["energy"].copy()
    changed[held] -= 500  # which would move both the zero and the window
    first, second = (
        fit.Energies(dimer.data(energy=each), "relative", zero=zero, window=1000).split(0.3, 5)
        for each in (dimer.labels["energy"], changed)
    )
    assert whole_loss(first[0]) == whole_loss(second[0])
    assert first[0].fingerprint() == second[0].fingerprint()
    shift = first[1].compare()[0].reference - second[1].compare()[0].reference
    np.testing.assert_allclose(shift, [500] * 3)
    forces = fit.Forces(dimer.data()).split(0.3, 5)[1].compare()[0].reference
    np.testing.assert_array_equal(forces, dimer.labels["forces"][held].ravel())


def test_copies_of_a_frame_are_held_out_together(dimer):
    held = fit.Dataset(dimer.molecule, np.tile(dimer.coords, (2, 1, 1)))._held_out(0.3, 0)
    assert len(held) == 6
    assert held == {(each + FRAMES) % (2 * FRAMES) for each in held}


def test_the_window(dimer):
    with pytest.warns(UserWarning, match="left out 6 of 10 frames, which are above the window"):
        target = fit.Energies(dimer.data(energy=np.arange(10.0) - 7), "relative", window=3.5)
    (comparison,) = target.compare()
    assert comparison.reference.tolist() == [1, 2, 3]
    assert comparison.notes["frames left out"] == 6


def test_missing_labels_are_counted(dimer):
    forces = dimer.labels["forces"].copy()
    forces[2], forces[4, 1, :2] = np.nan, np.inf
    message = r"left out 1 of 10 frames and 2 components.*frame 2 has nan.*frame 4 has inf"
    with pytest.warns(UserWarning, match=message):
        target = fit.Forces(dimer.data(forces=forces, weights=None), scale=1)
    squares = np.ma.array(dimer.errors["forces"] ** 2, mask=~np.isfinite(forces))
    values = dimer.with_gradient(whole_loss(target))
    assert values[0].item() == pytest.approx(squares.reshape(FRAMES, -1).mean(1).mean())
    assert values.isfinite().all()
    notes = {"frames": 9, "frames left out": 1, "components left out": 2}
    assert target.compare()[0].notes == notes


def test_what_cannot_be_used(dimer):
    with pytest.raises(ValueError, match=r"no frame can be used: .*frame 0 has no forces"):
        fit.Forces(dimer.data(forces=None))
    with pytest.raises(ValueError, match="is not periodic"):
        fit.Stress(dimer.data())
    with pytest.raises(ValueError, match="two or more parts"):
        fit.Energies(
            fit.Dataset(dimer.water, dimer.water.coords[None], interaction=[1]), "interaction"
        )
    with pytest.raises(ValueError, match="the only ones of their molecule"):
        fit.Energies(fit.Dataset(dimer.water, dimer.water.coords[None], energy=[1]), "relative")
    with pytest.raises(ValueError, match="pieces must be from 0 to 9, got -1"):
        fit.Forces(dimer.data()).loss([-1])
    with pytest.warns(UserWarning, match="total electronic energy"):
        fit.Energies(dimer.data(energy=dimer.labels["energy"] - 5e5))


def test_fingerprints(dimer):
    targets = [
        *(make(dimer.data()) for make in TARGETS.values()),
        fit.Energies(dimer.data(), scale=2),
        fit.Energies(dimer.data(weights=None)),
        fit.Energies(dimer.data(energy=dimer.true["energy"])),
    ]
    assert len({each.fingerprint() for each in targets}) == len(targets)
    assert fit.Energies(dimer.data()).fingerprint() == targets[0].fingerprint()


def test_datasets_that_repeat_frames_hold_out_the_same(dimer):
    # The label of each frame is its number, in both.
    numbers, order = np.arange(FRAMES), np.random.default_rng(1).permutation(FRAMES)
    targets = [
        fit.Energies(fit.Dataset(dimer.molecule, dimer.coords[each], energy=each))
        for each in (numbers, order)
    ]
    result = fit.fit(dimer.parameters, targets, steps=0, validation=0.3, progress=False)
    held = [set(each.after.reference) for each in result.outcomes if each.part == "validation"]
    assert held[0] == held[1] and len(held[0]) == 3


def test_targets_that_no_trained_value_changes_are_named(dimer):
    other = fit.Parameters(dimer.xml, fit.Trained("bond.k"))
    water = other.add(dimer.folder / "water.pdb")
    foreign = fit.Forces(dimer.data(), name="foreign")
    with pytest.raises(ValueError, match="no trained value changes foreign"):
        fit.fit(other, foreign, progress=False)
    own = fit.Dataset(water, dimer.coords[:1, 6:], forces=np.ones((1, 3, 3)), dipole=[[1, 1, 1]])
    with pytest.warns(UserWarning, match="no trained value changes dipoles of water:"):
        fit.fit(other, [fit.Forces(own), fit.Dipoles(own)], steps=1, progress=False)


def test_forces_on_constrained_atoms_get_a_warning(dimer):
    rigid = fit.Parameters(dimer.xml).add(dimer.folder / "water.pdb", rigid_water=True)
    data = fit.Dataset(rigid, rigid.coords[None], forces=np.ones((1, 3, 3)))
    with pytest.warns(UserWarning, match="the constraints of water exert no force"):
        fit.Forces(data)
