import numpy as np
import pytest
import torch
from expressions import custom_forces as forces
from expressions.custom_forces import BOX, GROUPS, answers, generic, mm, system_of

import torchff

CASES = {
    **{f"periodic {name}": make for name, make in forces.PERIODIC.items()},
    **{name: getattr(forces, name) for name in forces.PERIODIC},
    "cutoff": lambda: forces.nonbonded(1),
    "switch": lambda: forces.nonbonded(1, switch=True),
    "ignored options": lambda: forces.nonbonded(0, tail=True),
    "periodic tail": lambda: forces.nonbonded(2, tail=True),
    "periodic switched tail": lambda: forces.nonbonded(2, switch=True, tail=True),
    "asymmetric groups": lambda: forces.nonbonded(groups=GROUPS, extra="+sigma1*r"),
    "gb cutoff": lambda: forces.gb(1),
    "sets of four": lambda: forces.many(1, 4, central=False),
    "sets of four around one": lambda: forces.many(1, 4),
}


@pytest.mark.parametrize("name", CASES)
def test_energy_forces_and_lambda(name):
    system = system_of(CASES[name]())
    scatter = name.startswith("periodic") and "centroid" not in name
    coords = forces.scattered() if scatter else forces.coordinates()
    energy, expected = answers(system, coords)
    # OpenMM's quadrature is good to about 1e-6.
    tolerance = 3e-6 if getattr(system.getForce(0), "getUseLongRangeCorrection", bool)() else 1e-11
    term, x, box = generic(system), torch.tensor(coords), torch.tensor(BOX)
    got, got_forces = term.energy_and_forces(x, box)
    assert got.item() == pytest.approx(energy, rel=tolerance)
    np.testing.assert_allclose(got_forces, expected, rtol=1e-9, atol=1e-9)
    assert np.abs(expected).max() > 0.1

    term(x, box).backward()
    assert all(each.grad.isfinite().all() for each in term.parameters() if each.grad is not None)
    ahead, behind = (answers(system, coords, **{"lambda": 0.7 + h})[0] for h in (1e-3, -1e-3))
    assert term.globals["lambda"].grad.item() == pytest.approx((ahead - behind) / 2e-3, rel=1e-4)
    single = generic(system, torch.float32).energy_and_forces(x.float(), box.float())
    assert single[0].item() == pytest.approx(energy, rel=1e-4)
    np.testing.assert_allclose(single[1], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["nonbonded", "gb", "hbond", "many"])
def test_chunks_change_nothing(name):
    term = generic(system_of(forces.PERIODIC[name]()))
    x, box = torch.tensor(forces.scattered(), requires_grad=True), torch.tensor(BOX)

    def results():
        energy, force = term.energy_and_forces(x, box, create_graph=True)
        slopes = torch.autograd.grad(energy + force.square().sum(), [x, term.globals["lambda"]])
        return *term.energy_and_forces(x, box), *slopes

    whole = results()
    term.chunk_size = {"hbond": 4, "many": 999}.get(name, 30)
    torch.testing.assert_close(results(), whole)


def test_a_tail_with_a_step_is_integrated():
    force = forces.nonbonded(2, tail=True)
    force.setEnergyFunction("step(1.7-r)*(1.7-r)")
    term = generic(system_of(force))
    found = term.interaction_energies(torch.tensor(forces.coordinates()), torch.tensor(BOX))
    integral = 1.7 * (1.7**3 - 1) / 3 - (1.7**4 - 1) / 4
    expected = 2 * np.pi * forces.ATOMS**2 * integral / np.linalg.det(BOX)
    assert found["long_range_correction"].energies.item() == pytest.approx(expected, rel=1e-6)


def tables():
    rng = np.random.default_rng(2)

    def values(shape, periodic):
        inner = rng.normal(size=[size - periodic for size in shape])
        return np.pad(inner, (0, int(periodic)), "wrap").ravel(order="F")

    for axes, shape in enumerate([(6,), (4, 6), (5, 4, 6)], 1):
        sizes, ranges = shape if axes > 1 else (), [-1.0, 4.0, 0.0, 5.0, -0.5, 4.5][: 2 * axes]
        yield axes, getattr(mm, f"Discrete{axes}DFunction")(*sizes, values(shape, False))
        for periodic in (False, True):
            kind = getattr(mm, f"Continuous{axes}DFunction")
            yield axes, kind(*sizes, values(shape, periodic), *ranges, periodic)
    yield 1, mm.Continuous1DFunction([1.0, 2.0], -1.0, 4.0)
    yield 1, mm.Continuous1DFunction(np.linspace(0.05, 3, 300) ** -12, -20.0, 4.0)


@pytest.mark.parametrize(("axes", "function"), list(tables()))
def test_tabulated_functions(axes, function):
    force = mm.CustomCompoundBondForce(1, f"sin({','.join(['x1', 'y1', 'z1'][:axes])})")
    force.addTabulatedFunction("sin", function)  # which hides the built-in one
    coords = np.random.default_rng(3).uniform(-1.5, 5.5, (40, 3))
    coords[:3] = [[-1.0, 0.0, -0.5], [4.0, 5.0, 4.5], [0.5, 1.5, 2.5]]
    for k in range(len(coords)):
        force.addBond([k], [])
    system = system_of(force, len(coords))
    energy, expected = answers(system, coords)
    got = generic(system).energy_and_forces(torch.tensor(coords))
    assert got[0].item() == pytest.approx(energy, rel=1e-10)
    np.testing.assert_allclose(got[1], expected, rtol=1e-8, atol=1e-10)


def test_a_system_shares_its_globals_and_names_a_bad_force():
    system = system_of(forces.bond())
    system.addForce(forces.gb())
    model = torchff.from_openmm(system, torch.float64)
    assert list(model.terms) == ["custom_bond", "custom_gb"]
    assert model.terms.custom_bond.globals["lambda"] is model.terms.custom_gb.globals["lambda"]
    system.getForce(0).setEnergyFunction("k*r^")
    with pytest.raises(ValueError, match=r"CustomBondForce: .*position 4"):
        torchff.from_openmm(system)
    system.getForce(0).setEnergyFunction("tanh(r)")
    system.getForce(0).addBond(0, 1, [1.0])
    with pytest.raises(ValueError, match="bond 5 must have 2 parameters, got 1"):
        torchff.from_openmm(system)
