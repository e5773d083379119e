"""Work for threads and forked processes to share. Each job takes the number of a geometry."""

import numpy as np
import torch
from sample_terms import sample_arguments, sample_box, sample_coords

import torchff
from torchff import ml, ops

F64 = torch.float64
# The second box outgrows the first one's mesh, and no geometry can use another's neighbor list.
SCALES = (1.0, 1.15, 0.99)
GEOMETRIES = range(len(SCALES))


def geometries(coords, box):
    """Molecules of three atoms move as a whole."""
    anchors = coords[::3].repeat_interleave(3, 0)
    return [(coords + (scale - 1) * anchors + scale, scale * box) for scale in SCALES]


def amoeba_water(atoms, box):
    oxygens, molecules = np.arange(0, atoms, 3)[:, None, None], atoms // 3
    frames = oxygens * [0, 1, 1, 0] + [[1, 1, 2, -1], [0, 0, 2, -1], [0, 0, 1, -1]]
    pairs = oxygens + np.array([[0, 1], [0, 2], [1, 2]])
    term = torchff.PolarizableMultipoles(
        np.tile([-0.52, 0.26, 0.26], molecules),
        np.tile([0, 0, 2e-3], (atoms, 1)),
        np.tile(np.diag([1e-5, 1e-5, -2e-5]), (atoms, 1, 1)),
        frames.reshape(-1, 4),
        np.tile([8e-4, 5e-4, 5e-4], molecules),
        scales=torchff.CovalentScales(pairs.reshape(-1, 2)),
        tolerance=1e-7,
        cutoff=0.5,
        electrostatics=torchff.PME.for_multipoles(box, 0.5, 1e-2),
        dtype=F64,
    )
    return torchff.Model({"amoeba": term})


def every_term():
    terms = {name: kind(**own) for name, (kind, own) in sample_arguments().items()}
    del terms["nested"]
    return [torchff.Model({name: term}).double() for name, term in terms.items()]


def with_gradients(energy, places):
    """The job stops between its forward and backward passes, so that others may run there."""

    def job(geometry, pause):
        coords, box = (each.clone().requires_grad_() for each in places[geometry])
        value = energy(coords, box)
        pause()
        return value, *torch.autograd.grad(value, [coords, box], materialize_grads=True)

    return job


def without_gradients(function, places):
    def job(geometry, pause):
        pause()
        return function(*places[geometry])

    return job


def new_job(name):
    """`job(geometry, pause)` gives arrays, from objects that all its calls share."""
    water = torchff.water_box(1, rigid=name == "dynamics", dtype=F64)
    model, places = water.model, geometries(water.coords, water.box)
    charges = model.terms["nonbonded"].charges.detach()

    def forces_many_times(coords, box):
        """Often enough for the model to record its calls, and then to repeat them."""
        return [each for _ in range(24) for each in model.energy_and_forces(coords, box)]

    def simulate(coords, box):
        integrator = torchff.LangevinMiddle(300.0, 1.0, 0.001)
        barostat = torchff.MonteCarloBarostat(1.0, interval=3)
        simulation = torchff.Simulation(model, coords, box, integrator, seed=1, barostat=barostat)
        simulation.step(8)
        return simulation.coords, simulation.box, simulation.forces

    if name == "pme":
        job = with_gradients(model, places)
    elif name == "forces":
        job = without_gradients(forces_many_times, places)
    elif name == "dynamics":
        job = without_gradients(simulate, places)
    elif name == "amoeba":
        job = with_gradients(amoeba_water(len(charges), water.box), places)
    elif name == "every term":
        models = every_term()
        places = geometries(sample_coords(), sample_box())
        job = with_gradients(lambda *at: sum(each(*at) for each in models), places)
    elif name == "neighbor list":
        job = without_gradients(lambda *at: ops.neighbor_list(*at, 0.5), places)
    elif name == "graph":
        job = with_gradients(lambda *at: ml.neighbor_list(*at, 0.5).distances.sum(), places)
    elif name == "electrostatics":
        layer = ml.Electrostatics()
        job = with_gradients(lambda *at: layer(*at, charges), places)
    else:
        layer, hardnesses = ml.ChargeEquilibration(), torch.full_like(charges, 4000.0)
        job = with_gradients(lambda *at: layer(*at, 500 * charges, hardnesses, 0.1).energy, places)
    return lambda geometry, pause=lambda: None: [t.detach().numpy() for t in job(geometry, pause)]


JOBS = ["pme", "forces", "dynamics", "amoeba", "every term", "neighbor list", "graph"]
JOBS += ["electrostatics", "equilibration"]


def assert_same(found, expected):
    """Another list or thread count changes the order of summation, and nothing else."""
    for one, other in zip(found, expected, strict=True):
        assert np.isfinite(other).all()
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-8 * np.abs(other).max(initial=0))
