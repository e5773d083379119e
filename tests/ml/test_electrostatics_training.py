"""The layer's second derivatives, and the error that its choices achieve."""

import pytest
import torch
from ml.charged_systems import BOX, KINDS, assert_close, drawn, each_kind

from torchff.io.water import water_box
from torchff.ml import Electrostatics
from torchff.ops import _derivatives


@pytest.fixture
def kernels_only(monkeypatch):
    """The reference would give the same answers, slowly."""

    def refuse(*_):
        raise AssertionError("a derivative came from the PyTorch reference")

    monkeypatch.setattr(_derivatives, "_pull_back", refuse)


def check_force_and_stress_loss(energy_of, coords, box):
    """Forces and stress against differences of the energy, and then the loss's own gradient."""
    generator = torch.Generator().manual_seed(3)
    weights, *steps = (
        torch.randn(shape, generator=generator, dtype=torch.float64)
        for shape in ((3, 5), coords.shape, box.shape, (3, 5))
    )

    def slopes(weights):
        inputs = [each.detach().requires_grad_() for each in (coords, box)]
        energy = energy_of(*inputs, weights)
        return torch.autograd.grad(energy, inputs, create_graph=True, materialize_grads=True)

    def loss(weights):
        return sum(each.square().sum() for each in slopes(weights))

    def difference(function, h=1e-7):
        return (function(h) - function(-h)) / (2 * h)

    moved = difference(lambda h: energy_of(coords + h * steps[0], box + h * steps[1], weights))
    assert_close(
        sum((a * b).sum() for a, b in zip(slopes(weights), steps, strict=False)), moved, 1e-5
    )
    (found,) = torch.autograd.grad(loss(weights.requires_grad_()), weights)
    assert_close((found * steps[2]).sum(), difference(lambda h: loss(weights + h * steps[2])), 1e-5)


def predicted(coords, weights, rank, smeared):
    features = (coords @ weights).sin()
    dipoles = 0.1 * features[:, 1:4]
    moments = [features[:, 0], dipoles, dipoles[:, None] * dipoles[..., None]][: rank + 1]
    return moments, 0.08 + 0.03 * features[:, 4] if smeared else None


@each_kind
@pytest.mark.parametrize(("rank", "smeared"), [(0, False), (0, True), (2, True)])
@pytest.mark.parametrize("use", ["energy", "potential", "fields"])
def test_training_on_forces_and_stress(periodic, rank, smeared, use, kernels_only):
    layer = Electrostatics(1e-8, coulomb_constant=1.0, self_energy=smeared)

    def energy_of(coords, box, weights):
        moments, widths = predicted(coords, weights, rank, smeared)
        geometry = layer.at(coords, box, periodic=periodic, widths=widths)
        if use == "energy":
            return geometry.energy(*moments)
        if use == "potential":
            return geometry.potential(*moments).sin().sum()
        fields = geometry.fields(*moments)
        return fields.energy + fields.potential.sin().sum() - 0.01 * fields.field.square().sum()

    check_force_and_stress_loss(energy_of, drawn(4)[0], BOX)


@pytest.mark.parametrize("shared_box", [False, True])
def test_training_on_a_batch_with_a_mesh(shared_box, kernels_only):
    layer, counts = Electrostatics(1e-6, coulomb_constant=1.0), torch.tensor([300, 290, 3, 4, 2])
    kinds = [KINDS[kind] for kind in ("crystal", "crystal", "slab", "slab", "molecule")]
    options = {"batch": torch.arange(5).repeat_interleave(counts), "periodic": kinds}
    coords = 2 * drawn(int(counts.sum()))[0]
    box = 2 * (BOX if shared_box else torch.stack([BOX * (1 + s / 50) for s in range(5)]))
    names = [method.name for method in layer.at(coords, box, **options).methods()]
    assert names == ["pme", "pme", "ewald", "ewald", "direct"]

    def energy_of(coords, box, weights):
        (charges,), _ = predicted(coords, weights, 0, False)
        geometry = layer.at(coords, box, **options)
        weighted = geometry.energy(charges) @ torch.arange(1.0, 6, dtype=torch.float64)
        return weighted + 0.01 * geometry.potential(charges).square().sum()

    check_force_and_stress_loss(energy_of, coords, box)


@pytest.mark.parametrize("kind", ["slab", "crystal"])
def test_every_route_to_a_hessian_agrees(kind):
    coords, (charges,) = drawn(2)

    def energy(coords):
        return Electrostatics(1e-3)(coords, BOX, charges, periodic=KINDS[kind], widths=0.1)

    expected = torch.autograd.functional.hessian(energy, coords)
    assert_close(torch.autograd.functional.hessian(energy, coords, vectorize=True), expected)
    assert_close(torch.func.hessian(energy)(coords), expected)


def test_a_compiled_model_can_call_the_layer():
    coords, (charges,) = drawn(3)

    def energy(coords):
        return Electrostatics().fields(coords, BOX, charges * coords[:, 0]).energy

    results = (
        each(coords.requires_grad_()) for each in (torch.compile(energy, backend="eager"), energy)
    )
    assert_close(*(torch.autograd.grad(each, coords)[0] for each in results))


def _salt(*sides):
    sites = torch.cartesian_prod(*(torch.arange(side, dtype=torch.float64) for side in sides))
    moves = torch.randn(sites.shape, generator=torch.Generator().manual_seed(0), dtype=sites.dtype)
    box = torch.diag(sites.max(0).values + 1)
    return 0.28 * (sites + 0.05 * moves), 0.28 * box, [1 - sites.sum(1) % 2 * 2]


def _water():
    made = water_box(1, dtype=torch.float64)
    return made.coords, made.box, [made.coords.new_tensor([-0.834, 0.417, 0.417]).repeat(216)]


def _disordered(rank):
    coords, box, _ = _salt(6, 6, 6)
    return coords @ BOX, box @ BOX, [None] * rank + drawn(216, rank)[1][rank:]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (_water, {}),
        (_water, {"widths": 0.2}),
        (_water, {"widths": torch.linspace(0.0, 0.2, 648)}),
        (_water, {"periodic": KINDS["slab"]}),
        (lambda: _salt(2, 2, 2), {}),
        (lambda: _salt(2, 2, 20), {}),
        (lambda: _salt(8, 8, 8), {}),
        (lambda: _salt(4, 4, 4), {"widths": 0.2}),
        (lambda: _salt(4, 2, 4), {"periodic": KINDS["slab"]}),
        (lambda: _salt(2, 4, 4), {"periodic": KINDS["wire"]}),
        (lambda: _disordered(0), {}),
        (lambda: _disordered(1), {}),
        (lambda: _disordered(2), {"widths": 0.1}),
    ],
)
def test_the_force_error_meets_the_setting(make, options):
    coords, box, moments = make()

    def forces(accuracy, dtype):
        def cast(value):  # from values that float32 holds exactly
            return value.float().to(dtype) if torch.is_tensor(value) else value

        places = cast(coords).requires_grad_()
        named = {name: cast(value) for name, value in options.items()}
        energy = Electrostatics(accuracy)(places, cast(box), *map(cast, moments), **named)
        return torch.autograd.grad(energy, places)[0]

    converged = forces(1e-10, torch.float64)
    for accuracy in 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8:
        found = forces(accuracy, torch.float32 if accuracy > 1e-7 else torch.float64)
        assert (found - converged).norm() < accuracy * converged.norm()
