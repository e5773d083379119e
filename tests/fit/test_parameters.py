import copy
import math

import numpy as np
import pytest
import torch
from fit import molecules
from openmm import app

import torchff
from torchff.fit import Parameters, Trained

CHARGES = "nonbonded.charges"
BUTANE = "Proper class=CT class=CT class=CT class=CT"


@pytest.fixture
def make(tmp_path):
    def make(trained, *names, replace=None, **options):
        forcefield = molecules.write_forcefield(tmp_path, replace=replace)
        parameters = Parameters(forcefield, trained, **options)
        for name in names:
            parameters.add(molecules.write_pdb(tmp_path, name))
        return parameters

    return make


def values(parameters):
    return {row.type: row.value for row in parameters.table()}


def scatter(parameters, size, seed=0):
    noise = np.random.default_rng(seed).normal(0, size, len(parameters.offsets))
    parameters.offsets.data = parameters.offsets.new_tensor(noise)


def charges_of(molecule):
    return molecule.model().terms["nonbonded"].charges


def minimize(parameters, loss):
    optimizer = torch.optim.LBFGS(
        parameters.parameters(), max_iter=60, tolerance_change=1e-16, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        (total := loss()).backward()
        return total

    optimizer.step(closure)


def test_it_starts_as_the_loaded_model(make, tmp_path):
    names = ["bond.b0", "angle.k", "torsion.k", CHARGES]
    parameters = make([Trained(name) for name in names], "ethanol")
    assert all(row.value == row.start for row in parameters.table())
    model, coords, _, _ = torchff.load(
        tmp_path / "ethanol.pdb", forcefield=tmp_path / "small.xml", dtype=torch.float64
    )
    frames = molecules.shaken(coords, 3)
    found = parameters.molecules[0].predict(frames, forces=True)
    torch.testing.assert_close(tuple(found), (*model.energy_and_forces(frames), None, None))


def test_types_are_shared_whatever_the_order(make):
    first, second = (
        make(Trained("bond.k"), *names) for names in (["butane", "ethanol"], ["ethanol", "butane"])
    )
    assert len(first.table()) == 4
    scatter(first, 1.0)
    second.load_state_dict(first.state_dict())
    assert first.table() == second.table()
    for molecule in first.molecules:
        assert values(first)["Bond class=CT class=CT"] in molecule.model().terms["bond"].k.tolist()


def test_a_later_molecule_keeps_what_was_trained(make, tmp_path):
    parameters = make(Trained("bond.k"), "butane")
    next(parameters.parameters()).data += 1
    before = values(parameters)
    with pytest.warns(UserWarning, match="make any optimizer again"):
        parameters.add(molecules.write_pdb(tmp_path, "water"))
    assert values(parameters) == {**before, "Bond class=OW class=HW": 460000}


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 4),
        ({"types": "Proper * class=CT class=CT *"}, 1),  # a whole name, and so no pattern
        ({"types": "Proper [*] *"}, 1),
        ({"types": "Proper *CT*"}, 4),
        ({"types": BUTANE}, 3),
        ({"types": ["*term=2", "*term=3"]}, 2),
        ({"exclude": "*term=1"}, 2),
    ],
)
def test_patterns(make, options, count):
    assert len(make(Trained("torsion.k", **options), "butane").table()) == count


@pytest.mark.parametrize(
    ("trained", "message"),
    [
        (Trained("bond.k", "*XX*"), r"matches '\*XX\*'. There are: Bond class=OW class=HW; "),
        (Trained("bond.k", "*OW*"), "They use: Bond class=CT class=CT; Bond class=CT class=HC$"),
        (Trained("cmap.energies"), "no entries that hold cmap.energies"),
        (Trained("bond.b0", bounds=(0.12, 1)), "within its bounds.*0.109 for Bond class=CT"),
        (Trained("bond.b0", tie="all"), "must be equal, or else be given a start"),
        (Trained(CHARGES, "Residue BUT C2"), "BUT C2, since the net charge leaves it no freedom"),
        (Trained("torsion.phase", "*term=2"), "selects no type of torsion.phase"),
    ],
)
def test_useless_selections_are_errors(make, trained, message):
    with pytest.raises(ValueError, match=message):
        make(trained, "butane").parameters()


@pytest.mark.parametrize(
    "options",
    [
        {"parameter": "torsion.periodicity"},
        {"types": 3},
        {"bounds": (2, 1)},
        {"bounds": (0, math.nan)},
        {"bounds": 1.0},
        {"prior": 0},
        {"scale": -1.0},
        {"start": math.inf},
        {"tie": True},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        Trained(**{"parameter": "bond.k", **options})


def test_later_selections_scales_priors_and_ties(make):
    trained = [
        Trained("bond.b0", prior=True),
        Trained("bond.b0", "*HC", scale=0.01, prior=0.005),
        Trained("angle.k", tie="all", start=300),
    ]
    parameters = make(trained, "butane")
    assert parameters.penalty().item() == 0
    parameters.offsets.data += 1
    assert list(values(parameters).values())[:4] == pytest.approx([0.155, 0.119, 330, 330])
    assert parameters.penalty().item() == pytest.approx(0.5 * (1 + 2**2))


@pytest.mark.parametrize("bounds", [(0, None), (None, 0), (0, 0.01), (-1e-9, 2), (-1, 1)])
def test_bounds_hold_and_a_start_on_one_can_move(make, bounds):
    parameters = make(Trained("torsion.k", f"{BUTANE} term=2", bounds=bounds), "butane")
    low, high = bounds[0] if bounds[0] is not None else -9, 9 if bounds[1] is None else bounds[1]
    (butane,) = parameters.molecules
    assert parameters.table()[0].value == pytest.approx(0, abs=1e-5)
    frames = molecules.shaken(butane.coords, 4, 0.02)
    model = butane.model()
    row = model.terms["torsion"].periodicity == 2
    for wanted in (0.3 * low + 0.7 * high, 0.7 * low + 0.3 * high, -5, 5):
        model.terms["torsion"].k[row] = wanted
        parameters.offsets.data.zero_()
        energies = model(frames)
        minimize(parameters, lambda e=energies: (butane.predict(frames).energy - e).square().sum())
        assert parameters.table()[0].value == pytest.approx(np.clip(wanted, low, high), abs=1e-4)
    for seed in range(20):
        scatter(parameters, 10.0 ** (seed % 5 - 2), seed)
        value = parameters.table()[0].value
        assert (bounds[0] is None or value >= low) and (bounds[1] is None or value <= high)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_epsilon_leaves_zero(make, dtype):
    parameters = make(Trained("nonbonded.epsilon", "*HO"), "ethanol", dtype=dtype)
    truth = make(Trained("nonbonded.epsilon", "*HO", start=0.05), "ethanol", dtype=dtype)
    frames = molecules.shaken(truth.molecules[0].coords, 2)
    wanted = truth.molecules[0].predict(frames, forces=True).forces.detach()
    predict = parameters.molecules[0].predict
    minimize(
        parameters, lambda: 1e4 * (predict(frames, forces=True).forces - wanted).square().sum()
    )
    assert parameters.table()[0].value == pytest.approx(0.05, rel=0.05)
    parameters.offsets.data.fill_(-7)
    assert parameters.table()[0].value >= 0


def test_values_with_no_effect_are_named(make):
    with pytest.warns(UserWarning, match="for Atom type=HW, since it has no effect while epsilon"):
        assert list(values(make(Trained("nonbonded.sigma"), "water"))) == ["Atom type=OW"]
    placeholder = {'sigma="0.04"': 'sigma="1"'}
    with pytest.warns(UserWarning, match="for Atom type=HW, since .* sigma is a placeholder"):
        make(Trained("nonbonded.epsilon"), "water", replace=placeholder).table()
    both = [Trained("nonbonded.epsilon"), Trained("nonbonded.sigma", "*HW", start=0.1)]
    assert len(make(both, "water", replace=placeholder).table()) == 3


@pytest.mark.parametrize("bounds", [None, (-0.82, 0.42), (None, 0.45)])
def test_net_charges_are_kept(make, tmp_path, bounds):
    ion = {'"C1" type="CT" charge="0.12"': '"C1" type="CT" charge="-0.38"'}
    parameters = make(Trained(CHARGES, bounds=bounds, exclude="* BUT C*"), "butane", replace=ion)
    cluster = parameters.add(molecules.write_pdb(tmp_path, "methanol", "water", "ethanol"))
    for seed, size in enumerate([0, 0.1, 1, 10, 1000]):
        scatter(parameters, size, seed)
        charges = charges_of(cluster)
        sums = [charges[atoms].sum().item() for atoms, _ in cluster.fragments()]
        assert sums == pytest.approx([-0.5, 0, 0], abs=1e-12)
        assert charges_of(parameters.molecules[0]).sum().item() == pytest.approx(0, abs=1e-12)
        assert bounds is None or (bounds[0] or -99) <= charges.min() <= charges.max() <= bounds[1]

    def dipole(offsets):
        del parameters.offsets
        parameters.offsets = offsets
        return cluster.predict(cluster.coords, dipole=True).dipole

    scatter(parameters, 1.0)
    start = parameters.offsets.detach().requires_grad_()
    assert torch.autograd.gradcheck(dipole, start, fast_mode=True)
    assert torch.autograd.gradgradcheck(dipole, start, fast_mode=True)


def test_charges_leave_a_bound_and_stop_at_another(make):
    parameters = make(Trained(CHARGES, bounds=(-0.82, 0.6)), "water")
    (water,) = parameters.molecules
    start = water.predict(water.coords, dipole=True).dipole.detach()
    for factor, oxygen in ((0.5, -0.41), (2.0, -0.82)):
        parameters.offsets.data.zero_()
        minimize(
            parameters,
            lambda f=factor: (
                1e4 * (water.predict(water.coords, dipole=True)[3] - f * start).square().sum()
            ),
        )
        assert values(parameters)["Residue HOH O"] == pytest.approx(oxygen, abs=1e-4)


def test_symmetric_atoms_stay_equal(make):
    tied, free = (make(Trained(CHARGES, tie=tie), "butane") for tie in ("symmetric", "none"))
    assert (len(tied.offsets), len(free.offsets)) == (4, 14)
    scatter(tied, 1.0)
    found = values(tied)
    assert found["Residue BUT H11"] == found["Residue BUT H43"] != found["Residue BUT H21"]


@pytest.mark.parametrize("kept", ["residue", "molecule"])
def test_residues_of_a_polymer(tmp_path, kept):
    residues = "".join(
        f'<Residue name="{name}"><Atom name="A" type="{kind}" charge="-0.3"/>'
        '<Atom name="H" type="HO" charge="0.3"/><Bond from="0" to="1"/><ExternalBond from="0"/>'
        "</Residue>"
        for name, kind in (("ONE", "OH"), ("TWO", "CT"))
    )
    path = molecules.write_forcefield(tmp_path, replace={"</Residues>": residues + "</Residues>"})
    topology = app.Topology()
    chain, heavy = topology.addChain(), []
    for element in (app.element.oxygen, app.element.carbon):
        residue = topology.addResidue("X", chain)
        heavy.append(topology.addAtom("A", element, residue))
        topology.addBond(heavy[-1], topology.addAtom("H", app.element.hydrogen, residue))
    topology.addBond(*heavy)
    parameters = Parameters(path, Trained(CHARGES), keep_charge=kept)
    with pytest.warns(UserWarning, match="bonds have no parameters"):
        molecule = parameters.add(topology)
    scatter(parameters, 1.0)
    first, second = charges_of(molecule).reshape(2, 2).sum(1).tolist()
    assert first + second == pytest.approx(0, abs=1e-15)
    assert (abs(first) < 1e-15) == (kept == "residue")
    assert molecule.coords is None


@pytest.mark.parametrize("parameter", ["bond.b0", "angle.theta0"])
def test_constrained_geometry_is_refused(make, tmp_path, parameter):
    path = molecules.write_pdb(tmp_path, "water", "methanol")
    with pytest.raises(ValueError, match="sets the constraint from"):
        make(Trained(parameter)).add(path, rigid_water=True)
    molecule = make(Trained(parameter, exclude="*OW*")).add(path, rigid_water=True)
    assert molecule.model().constraint_lengths.min() == 0.0957


def test_a_periodic_box_and_its_fragments(make, tmp_path):
    parameters = make([Trained(CHARGES), Trained("nonbonded.epsilon")])
    path = molecules.write_pdb(tmp_path, "water", "methanol", "water", box=1.2)
    liquid = parameters.add(path, cutoff=0.55)
    scatter(parameters, 0.5)
    frames, boxes = molecules.shaken(liquid.coords, 2), liquid.box.expand(2, 3, 3)
    found = liquid.predict(frames % 1.2, boxes, forces=True, stress=True, dipole=True)
    torch.testing.assert_close(found[:3], liquid.model().energy_forces_and_stress(frames, boxes))

    parts = liquid.fragments()
    assert [atoms for atoms, _ in parts] == [[0, 1, 2], [*range(3, 9)], [9, 10, 11]]
    assert parts[0][1] is parts[2][1] and parts[0][1].box is None
    assert sum(part.mass for _, part in parts) == pytest.approx(liquid.mass)
    dipoles = sum(part.predict(frames[:, atoms], dipole=True).dipole for atoms, part in parts)
    torch.testing.assert_close(found.dipole, dipoles)

    (gradient,) = torch.autograd.grad(found.stress.sum(), parameters.offsets)
    stresses = []
    for step in (1e-5, -2e-5):
        parameters.offsets.data += step
        stresses.append(liquid.predict(frames, boxes, stress=True).stress.sum().item())
    assert gradient.sum().item() == pytest.approx((stresses[0] - stresses[1]) / 2e-5, rel=1e-5)

    with pytest.raises(ValueError, match="the frames need a box"):
        liquid.predict(frames)
    with pytest.raises(ValueError, match="it is not periodic"):
        parts[0][1].predict(frames[:, :3], boxes)
    with pytest.raises(ValueError, match=r"shape \(B, 12, 3\)"):
        liquid.predict(frames[:, :3], boxes)


def test_copies_are_apart(make):
    parameters = make(Trained("bond.k"), "water")
    twin, model = copy.deepcopy(parameters), parameters.molecules[0].model()
    frames = molecules.shaken(twin.molecules[0].coords, 2)
    parameters.offsets.data += 1
    torch.testing.assert_close(twin.molecules[0].predict(frames).energy, model(frames))
    assert (parameters.molecules[0].predict(frames).energy > model(frames)).all()
    assert twin.table()[0].value == 460000


def test_trainable_values_are_listed_whether_selected_or_not(make, tmp_path):
    parameters = make(Trained("bond.k", "*OH*", start=3e5))
    parameters.add(molecules.write_pdb(tmp_path, "water", "methanol"), rigid_water=True)
    rows = {(row.parameter, row.type): row[2:4] for row in parameters.trainable()}
    assert rows["bond.k", "Bond class=CT class=OH"] == (268000, pytest.approx(3e5))
    assert rows[CHARGES, "Residue HOH O"] == (-0.82, -0.82)
    assert not any("class=OW" in name or "BUT" in name for _, name in rows)
    with pytest.raises(ValueError, match="nothing to train"):
        make([], "water").table()
