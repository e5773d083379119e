"""Reweighting, against a closed form, OpenMM's energies and the fluctuation formula."""

import numpy as np
import pytest
import torch

openmm = pytest.importorskip("openmm")
from fit import molecules  # noqa: E402
from openmm import app  # noqa: E402

from torchff import fit  # noqa: E402
from torchff.fit.liquid import stored  # noqa: E402

T, KT = 300.0, 300.0 * 0.008314462618
AVOGADRO, WATER_MASS, BOND, STIFFNESS = 6.02214076e23, 18.015, 0.0957, 460000.0
PERIODIC = {"nonbonded": "cutoff-periodic", "cutoff": 0.45}


def move(parameters, step):
    (leaf,) = parameters.parameters()
    with torch.no_grad():
        leaf += step
    return leaf


def value_of(parameters):
    ((_, _, _, value, _),) = parameters.table()
    return value


@pytest.fixture
def gaussian(tmp_path):
    """One water whose first bond has its exact distribution, in a box that follows that bond."""
    special = pytest.importorskip("scipy.special")
    trained = fit.Trained("bond.b0", "*OW*", scale=0.001)
    parameters = fit.Parameters([molecules.write_forcefield(tmp_path)], [trained])
    water = parameters.add(molecules.write_pdb(tmp_path, "water", box=1.0), **PERIODIC)
    stretch = special.ndtri((np.arange(1000) + 0.5) / 1000) * (KT / STIFFNESS) ** 0.5
    coords = np.tile(molecules.coordinates("water"), (1000, 1, 1))
    coords[:, 1] *= 1 + stretch[:, None] / BOND
    boxes = np.eye(3) * (1 + 20 * stretch)[:, None, None] ** (-1 / 3)
    return parameters, fit.Ensemble(water, coords, boxes, temperature=T, pressure=1)


def test_a_shifted_gaussian(gaussian):
    parameters, ensemble = gaussian
    density, start = fit.Density(ensemble, 1.0), WATER_MASS / AVOGADRO * 1e21
    assert ensemble.effective_size() == pytest.approx(1000)
    leaf = move(parameters, 0.5)
    shift = value_of(parameters) - BOND
    (comparison,) = density.compare()
    assert comparison.predicted[0] / start - 1 == pytest.approx(20 * shift, rel=5e-3)
    size = 1000 * np.exp(-STIFFNESS * shift**2 / KT)
    assert comparison.notes["effective sample size"] == pytest.approx(size, rel=1e-3)
    (slope,) = torch.autograd.grad(density.estimate(), leaf)
    assert slope.item() == pytest.approx(start * 20 * shift / 0.5, rel=1e-2)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(density.loss([0]), leaf, create_graph=True)


def test_a_collapse_is_reported_and_resisted(gaussian):
    parameters, ensemble = gaussian
    density = fit.Density(ensemble, 1.0, scale=1e6)
    leaf = move(parameters, 5.0)
    with pytest.warns(UserWarning, match=r"effective sample size is only \d+\.\d of the 1000"):
        loss = density.loss([0])
    assert loss > 1
    assert torch.autograd.grad(loss, leaf)[0] > 0
    with pytest.warns(UserWarning, match="at the present parameters"):
        density.compare()


class Water:
    """Eight molecules. The frames need not be a true sample for these sums to hold."""

    def __init__(self, folder, trained, **options):
        self.folder = folder
        self.parameters = fit.Parameters([molecules.write_forcefield(folder)], [trained])
        self.pdb = molecules.write_pdb(folder, *["water"] * 8, name="liquid", box=1, spacing=0.32)
        self.liquid = self.parameters.add(self.pdb, **PERIODIC, **options)
        self.gas_pdb = molecules.write_pdb(folder, "water")
        self.gas = self.parameters.add(self.gas_pdb)
        generator = np.random.default_rng(0)
        moves = generator.normal(0, 0.005, (12, 8, 3)).repeat(3, 1)
        self.coords = self.liquid.coords.numpy() + moves
        self.boxes = np.eye(3) * generator.uniform(0.95, 1.05, (12, 1, 1))

    def ensemble(self, pressure=1):
        return fit.Ensemble(self.liquid, self.coords, self.boxes, temperature=T, pressure=pressure)

    def openmm_energies(self, pdb, coords, boxes=None, rigid=False):
        self.parameters.write_xml(self.folder / "now.xml")
        method = app.NoCutoff if boxes is None else app.CutoffPeriodic
        system = app.ForceField(str(self.folder / "now.xml")).createSystem(
            app.PDBFile(str(pdb)).topology, method, nonbondedCutoff=0.45, rigidWater=rigid
        )
        platform = openmm.Platform.getPlatformByName("Reference")
        context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
        energies = []
        for index, frame in enumerate(coords):
            if boxes is not None:
                context.setPeriodicBoxVectors(*boxes[index])
            context.setPositions(frame)
            energies.append(context.getState(energy=True).getPotentialEnergy()._value)
        return np.array(energies)


def test_the_fluctuation_formula_with_a_rigid_molecule(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "ATOMS_AT_ONCE", 150)
    water = Water(tmp_path, fit.Trained("nonbonded.sigma", "*OW*"), rigid_water=True)
    ensemble, volumes = water.ensemble(pressure=500), np.linalg.det(water.boxes)
    step, sides = 1e-4, []
    for change in (step, -2 * step, step):
        leaf = move(water.parameters, change)
        sides.append(water.openmm_energies(water.pdb, water.coords, water.boxes, rigid=True))
    slopes = (sides[0] - sides[1]) / (2 * step)
    enthalpies = sides[2] + 500e5 * volumes * 1e-27 * AVOGADRO / 1000
    densities = 8 * WATER_MASS / AVOGADRO / (volumes * 1e-21)
    for target, values, direct in [
        (fit.Density(ensemble, 1.0), densities, 0.0),
        (fit.HeatOfVaporization(ensemble, None, 44.0), KT - enthalpies / 8, -slopes.mean() / 8),
    ]:
        estimate = target.estimate()
        assert estimate.item() == pytest.approx(values.mean(), rel=1e-6)
        expected = direct - np.cov(values, slopes, bias=True)[0, 1] / KT
        assert torch.autograd.grad(estimate, leaf)[0].item() == pytest.approx(expected, rel=1e-5)


def test_a_flexible_molecule_away_from_the_start(tmp_path):
    water = Water(tmp_path, fit.Trained("bond.k", "*OW*"))
    water.coords += np.random.default_rng(1).normal(0, 0.002, water.coords.shape)
    vapour = molecules.shaken(water.gas.coords, 9, 0.002).numpy()
    gas = fit.Ensemble(water.gas, vapour, temperature=T)
    target = fit.HeatOfVaporization(water.ensemble(pressure=0), gas, 44.0, weight=2, scale=3)
    phases = [(water.pdb, water.coords, water.boxes), (water.gas_pdb, vapour)]
    before = [water.openmm_energies(*each) for each in phases]
    leaf = move(water.parameters, 0.3)
    after = [water.openmm_energies(*each) for each in phases]
    liquid, alone = (
        np.average(new, weights=np.exp((old - new) / KT))
        for old, new in zip(before, after, strict=True)
    )
    loss = target.loss([0])
    assert loss.item() == pytest.approx(2 * ((alone + KT - liquid / 8 - 44) / 3) ** 2, rel=1e-7)
    (slope,), sides = torch.autograd.grad(loss, leaf), []
    for change in (1e-4, -2e-4):
        move(water.parameters, change)
        sides.append(target.loss([0]).item())
    assert slope.item() == pytest.approx((sides[0] - sides[1]) / 2e-4, rel=1e-5)

    with pytest.raises(ValueError, match="the molecule is flexible"):
        fit.HeatOfVaporization(water.ensemble(), None, 44.0)
    with pytest.raises(ValueError, match="at the liquid's temperature"):
        fit.HeatOfVaporization(water.ensemble(), fit.Ensemble(water.gas, temperature=9), 44.0)
    with pytest.raises(ValueError, match="has no pressure"):
        fit.Density(water.ensemble(pressure=None), 1.0)
    water.boxes = np.eye(3)
    with pytest.raises(ValueError, match="all frames have the same volume"):
        fit.Density(water.ensemble(), 1.0)


def test_files_with_wrapped_atoms_and_resampling(tmp_path):
    mdtraj = pytest.importorskip("mdtraj")
    water = Water(tmp_path, fit.Trained("nonbonded.sigma", "*OW*"), rigid_water=True)
    edges = water.boxes.diagonal(axis1=1, axis2=2)
    wrapped = mdtraj.Trajectory(
        water.coords % edges[:, None], mdtraj.load_topology(water.pdb), None, edges, [[90] * 3] * 12
    )
    water.coords, water.boxes = water.coords[2::3], water.boxes[2::3]
    expected = fit.HeatOfVaporization(water.ensemble(), None, 44.0).estimate().item()
    for name, slack in [("run.dcd", 1e-4), ("run.xtc", 0.1)]:
        wrapped.save(tmp_path / name)
        ensemble = fit.Ensemble(
            water.liquid, tmp_path / name, temperature=T, pressure=1, skip=2, stride=3
        )
        target = fit.HeatOfVaporization(ensemble, None, 44.0)
        assert target.estimate().item() == pytest.approx(expected, abs=slack)

    move(water.parameters, 1.0)
    assert ensemble.effective_size() < 3.99
    before = target.fingerprint()
    ensemble.resample(interval=25, equilibration=0)
    assert ensemble.effective_size() == pytest.approx(4)
    assert target.fingerprint() != before

    water.coords[-1, 1] += 0.01
    with pytest.raises(ValueError, match=r"frame 3: atoms . and . are .* holds them at"):
        water.ensemble()
    water.coords[1, 5] = np.nan
    with pytest.raises(ValueError, match=r"frame 1: coordinates must be finite.*atom 5"):
        water.ensemble()


@pytest.mark.filterwarnings("error:the simulation for")
def test_a_fit_resumes_where_its_simulation_gives_other_frames(tmp_path, monkeypatch):
    def run(steps, seed=0, **options):
        water = Water(tmp_path, fit.Trained("nonbonded.sigma", "*OW*"), rigid_water=True)
        ensemble = water.ensemble()
        ensemble.resample(4, interval=5, equilibration=0, seed=seed)
        target = fit.HeatOfVaporization(ensemble, None, 44.0, min_effective=0.01)
        options |= {"output": tmp_path / "fit", "plot": False, "progress": False}
        fit.fit(water.parameters, target, optimizer="adam", steps=steps, **options)
        return value_of(water.parameters)

    first = run(2)
    with pytest.raises(ValueError, match=r"the data or options of the target .* differ"):
        run(2, seed=1, resume=True)
    with monkeypatch.context() as patch:
        patch.setitem(PERIODIC, "cutoff", 0.4)
        with pytest.raises(ValueError, match=r"starts at .* the force field"):
            run(2, resume=True)
    monkeypatch.setattr("torchff.fit.liquid.ensemble._FRICTION", 2.5)  # as a later version might
    with pytest.warns(UserWarning, match="gave other frames than when"):
        assert run(2, resume=True) == first
    assert run(3, resume=True) != first
