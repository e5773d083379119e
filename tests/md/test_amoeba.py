"""Dynamics of AMOEBA water."""

import pytest
import torch
from md.amoeba_water import write_amoeba_water
from md.systems import array
from numpy.testing import assert_allclose

import torchff
from torchff import ConvergenceError, LangevinMiddle, Simulation, VelocityVerlet

pytest.importorskip("openmm")


def water(folder, molecules):
    path, device = write_amoeba_water(folder, molecules), torch.get_default_device()
    return torchff.load(path, dtype=torch.float64, device=device)[:3]


@pytest.mark.large
@pytest.mark.parametrize(("timestep", "inner_steps"), [(0.0005, 1), (0.001, 4)])
def test_energy_is_conserved_but_for_the_error_of_the_step(tmp_path, timestep, inner_steps):
    """That error goes as the square of the step, so two runs cancel it. What is left is the work
    of any force that is not the energy's gradient."""
    system = water(tmp_path, 216)

    def gain(step):
        simulation = Simulation(*system, VelocityVerlet(step, inner_steps=inner_steps))
        start = simulation.potential_energy
        simulation.step(round(0.006 / step))
        assert simulation.kinetic_energy > 500
        return float(simulation.potential_energy + simulation.kinetic_energy - start)

    coarse, fine = gain(timestep), gain(timestep / 2)
    assert abs(coarse) < 20
    assert abs(4 * fine - coarse) / 3 < 0.4


@pytest.mark.parametrize(
    "integrator", [LangevinMiddle(300, 1, 0.001), VelocityVerlet(0.001, inner_steps=2)]
)
def test_a_run_goes_on_after_its_solver_has_failed(tmp_path, monkeypatch, integrator):
    model, coords, box = water(tmp_path, 12)
    plain, simulation = (Simulation(model, coords, box, integrator, 1) for _ in range(2))
    plain.step(4)
    simulation.step(2)
    good = simulation.state_dict()

    def fail(*_):
        raise ConvergenceError("no dipoles")

    for way_on in ("step", "load_state_dict"):
        with monkeypatch.context() as patch:
            patch.setattr(torchff.PolarizableMultipoles, "evaluate_from", fail)
            with pytest.raises(ConvergenceError, match=r"stopped after step [23]: no dipoles"):
                simulation.step(2)
        if way_on == "load_state_dict":
            simulation.load_state_dict(good)
        simulation.step(4 - int(simulation.state_dict()["step"]))
        assert_allclose(array(simulation.coords), array(plain.coords), atol=1e-12)
        simulation.load_state_dict(good)

    model.terms["multipoles"].max_iterations = 1
    with pytest.raises(ConvergenceError, match=r"after step 2: .* not converge in 1 iteration"):
        simulation.step(2)
    model.terms["multipoles"].max_iterations = 60
    simulation.step(2)
    assert_allclose(array(simulation.coords), array(plain.coords), atol=1e-7)
    assert not simulation._forces.suits_a_graph
