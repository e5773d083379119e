"""A model with virtual sites, against the same terms on sites that PyTorch places by hand."""

import numpy as np
import pytest
import torch
from site_systems import (
    ATOMS,
    BOX,
    SITES,
    four_site_water,
    tangle,
    tangle_by_hand,
    tangle_coords,
    tangle_sites,
)
from torch.testing import assert_close

import torchff
from torchff import Model
from torchff.ops import sites as operators
from torchff.site_kinds import AverageSites, LocalFrameSites, OutOfPlaneSites
from torchff.sites import VirtualSites


def by_hand(model, coords, box=None):
    bare, coords = Model(dict(model.terms)), coords.detach().requires_grad_()
    energy = bare(tangle_by_hand(coords), box)
    return energy.detach(), -torch.autograd.grad(energy, coords)[0]


def wrapped_apart(coords, box, seed=0):
    steps = np.random.default_rng(seed).integers(-2, 3, coords.shape)
    return coords + torch.tensor(steps, dtype=coords.dtype) @ box


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 2e-4)])
def test_places_energies_and_forces(dtype, tolerance):
    model, coords = tangle(dtype), tangle_coords(dtype=dtype)
    close = {"rtol": tolerance, "atol": tolerance}
    assert_close(model.place_sites(coords), tangle_by_hand(coords), rtol=0, atol=tolerance / 100)
    energy, forces = by_hand(model, coords)
    assert_close(model.energy_and_forces(coords), (energy, forces), **close)
    assert not model.energy_and_forces(coords)[1][SITES].any()
    assert_close(torch.autograd.grad(model(coords.requires_grad_()), coords)[0], -forces, **close)
    assert_close(sum(model.energy_terms(coords).values()), energy, **close)
    assert_close(model.atom_energies(coords).sum(), energy, **close)
    rows = model.interaction_energies(coords).values()
    assert_close(sum(each.energies.sum() for each in rows), energy, **close)


@pytest.mark.parametrize("skew", [0, 30])
def test_parents_that_are_wrapped_apart(skew):
    model, coords, box = tangle(), tangle_coords(), torch.tensor(BOX)
    box[1] += skew * box[0]
    apart = wrapped_apart(coords, box)
    assert_close(model.place_sites(coords, box), tangle_by_hand(coords))
    assert_close(model.energy_and_forces(apart, box), by_hand(model, coords, box))
    assert_close(model.stress(apart, box), model.stress(coords, box))
    assert_close(tangle(periodic=False).place_sites(apart, box), tangle_by_hand(apart))


def test_the_stress_is_the_slope_in_strain():
    model, box = tangle(), torch.tensor(BOX)
    coords = wrapped_apart(tangle_coords(), box)
    strain = 1e-6 * torch.tensor([[1, 2, -1], [2, 0.5, 3], [-1, 3, -2]], dtype=torch.float64)
    more, less = (model(coords + coords @ e, box + box @ e) for e in (strain, -strain))
    slope = (model.stress(coords, box) * strain).sum() * np.linalg.det(BOX)
    assert_close(slope, (more - less) / 2, rtol=1e-6, atol=0)
    assert model.virial(tangle_coords()).isfinite().all()


def test_no_sites():
    for given in ([], AverageSites([], [], [0.5, 0.5]), OutOfPlaneSites([], [], [1, 2, 3])):
        assert Model({}, virtual_sites=given).virtual_sites is None


def test_weights_that_do_not_add_up_to_one():
    model = Model({}, virtual_sites=AverageSites([2], [[0, 1]], [0.5, 2.0]), dtype=torch.float64)
    coords = tangle_coords()[1:4].requires_grad_()
    site = model.place_sites(coords)[2]
    assert_close(site, 0.5 * coords[0] + 2 * coords[1])
    assert torch.autograd.grad(site[0], coords)[0][:, 0].tolist() == [0.5, 2, 0]


@pytest.mark.parametrize("shared_box", [False, True])
@pytest.mark.parametrize("joined", [False, True], ids=["frames", "concatenated"])
def test_batches(joined, shared_box):
    model = tangle()
    boxes = torch.tensor(np.stack([BOX, BOX if shared_box else 1.2 * BOX]), requires_grad=True)
    frames = torch.stack([wrapped_apart(tangle_coords(s), boxes[s].detach(), s) for s in range(2)])
    singles = [model.energy_forces_and_stress(frames[s], boxes[s], True) for s in range(2)]
    energy, forces, stress = map(torch.stack, zip(*singles, strict=True))
    box, options = boxes[0] if shared_box else boxes, {}
    if joined:
        model, frames, forces = tangle(copies=2), frames.flatten(0, 1), forces.flatten(0, 1)
        options = {"batch": torch.arange(24) // 12, "systems": 2}
    found = model.energy_forces_and_stress(frames, box, True, **options)
    assert_close(found, (energy, forces, stress))

    def box_gradient(energy, forces):
        return torch.autograd.grad(energy.sum() + forces.square().sum(), boxes)[0].sum(0)

    assert_close(box_gradient(*model.energy_and_forces(frames, box, True, **options)),
                 box_gradient(energy, forces))  # fmt: skip


@pytest.mark.large
def test_derivatives_of_both_orders_and_modes():
    model, box = tangle(), torch.tensor(BOX)
    sites = model.virtual_sites.make_trainable()
    coords = wrapped_apart(tangle_coords(), box).nan_to_num()
    y_of_halogen = torch.ones_like(sites.weights), torch.ones_like(sites.positions)
    y_of_halogen[0][sites.atoms[sites.links[:, 0]] == 11, 2] = 0  # it has no frame to vary
    y_of_halogen[1][sites.atoms == 11, 1:] = 0

    class Both(torch.nn.Module):
        def forward(self, *inputs):
            return self.model(*inputs), self.model.energy_and_forces(*inputs, True)[1]

    both = Both()
    both.model = model

    def results(coords, box, *reals):
        names = ("model.virtual_sites.weights", "model.virtual_sites.positions")
        given = {n: r * mask for n, r, mask in zip(names, reals, y_of_halogen, strict=False)}
        return torch.func.functional_call(both, given, (coords, box))

    inputs = [each.detach().requires_grad_() for each in (coords, box, *sites.parameters())]
    for count in (4, 2):  # without the weights, the kernels give the first derivatives
        sites.requires_grad_(count == 4)
        assert torch.autograd.gradcheck(results, inputs[:count], fast_mode=True)
        assert torch.autograd.gradgradcheck(results, inputs[:count], fast_mode=True)
    assert torch.autograd.gradcheck(
        results, inputs, fast_mode=True, check_forward_ad=True, check_backward_ad=False
    )


@pytest.mark.large
def test_four_site_water_under_gradgradcheck():
    model, coords, box = four_site_water()
    inputs = coords.nan_to_num().requires_grad_(), box.requires_grad_()
    assert torch.autograd.gradgradcheck(model, inputs, fast_mode=True, nondet_tol=1e-8)


@pytest.mark.large
def test_torch_func_and_the_hessian():
    model, box = tangle(), torch.tensor(BOX)
    frames = torch.stack([wrapped_apart(tangle_coords(s), box, s) for s in range(2)])
    energies, forces = model.energy_and_forces(frames, box)
    assert_close(torch.vmap(torch.func.grad(model), (0, None))(frames, box), -forces)
    assert_close(torch.vmap(model.energy_and_forces, (0, None))(frames, box), (energies, forces))
    twice = torch.vmap(model.place_sites, (0, None))(frames.expand(3, -1, -1, -1), box)
    assert_close(twice[2], model.place_sites(frames, box))

    coords, bare = tangle_coords(), Model(dict(model.terms))
    expected = torch.autograd.functional.hessian(lambda x: bare(tangle_by_hand(x)), coords)
    assert_close(model.hessian(coords), expected.reshape(36, 36))
    assert_close(torch.func.hessian(model)(coords), expected)
    assert_close(torch.func.jacfwd(torch.func.jacfwd(model))(coords), expected)
    assert_close(torch.func.jacrev(lambda x: model.energy_and_forces(x)[1])(coords), -expected)


def test_sites_have_no_normal_modes():
    sites = AverageSites([1], [[0, 2]], [0.5, 0.5])
    spring = torchff.HarmonicBond([[0, 1]], 0.05, 4e5, dtype=torch.float64)
    direct = torchff.HarmonicBond([[0, 1]], 0.1, 1e5, dtype=torch.float64)
    coords = torch.tensor([[0, 0, 0], [np.nan] * 3, [0.1, 0, 0]], dtype=torch.float64)
    found = Model({"b": spring}, masses=[12, 0, 16], virtual_sites=sites).normal_modes(coords)
    expected = Model({"b": direct}, masses=[12, 16]).normal_modes(coords[::2])
    assert_close(found.frequencies, expected.frequencies)
    assert_close(found.modes[:, ::2].abs(), expected.modes.abs())
    assert not found.modes[:, 1].any()


def test_added_terms_and_outer_models_see_the_sites():
    model, coords = tangle(), tangle_coords()
    anchor = torchff.PositionRestraints([6], [[0.1, 0.2, 0.3]], 50.0, dtype=torch.float64)
    flat = model.with_terms({"anchor": anchor})
    expected = by_hand(flat, coords)
    assert_close(flat.energy_and_forces(coords), expected)
    assert_close(Model({"inner": model, "anchor": anchor}).energy_and_forces(coords), expected)


@pytest.mark.large
@pytest.mark.parametrize("how", [pytest.param("script", marks=pytest.mark.torchscript), "compile"])
def test_scripted_and_compiled(how):
    model, box = tangle(), torch.tensor(BOX, requires_grad=True)
    coords = wrapped_apart(tangle_coords(), box.detach()).requires_grad_()

    def everything(model, coords, box):
        return model(coords, box), *model.energy_and_forces(coords, box, True)

    def with_gradients(results):
        return *results, *torch.autograd.grad(results[0] + results[2].square().sum(), (coords, box))

    expected = with_gradients(everything(model, coords, box))
    if how == "script":
        script = torch.jit.script(model)
        found = everything(script, coords, box)
        assert_close(script.place_sites(coords, box), model.place_sites(coords, box))
    else:
        torch.compiler.reset()
        found = torch.compile(everything, backend="aot_eager", fullgraph=True)(model, coords, box)
    assert_close(with_gradients(found), expected)


@pytest.mark.large
def test_the_operators_pass_pytorchs_checks():
    box = torch.tensor(BOX)
    coords, shared = tangle_coords().nan_to_num(), tangle().virtual_sites._arguments(box, box.dtype)
    placed, shifts = operators.place(coords, *shared)
    checks = {"test_utils": ("test_schema", "test_autograd_registration", "test_faketensor")}
    torch.library.opcheck(operators.place, (coords.requires_grad_(), *shared), **checks)
    torch.library.opcheck(operators.spread, (placed, shifts, coords, *shared), **checks)


@pytest.mark.parametrize("periodic", [False, True])
def test_saving(tmp_path, periodic):
    model, box = Model({"inner": tangle(periodic=periodic)}), torch.tensor(BOX)
    torchff.save_model(model, tmp_path / "model")
    loaded = torchff.load_model(tmp_path / "model", device=box.device)
    coords = wrapped_apart(tangle_coords(), box)
    assert torch.equal(loaded.place_sites(coords, box), model.place_sites(coords, box))
    assert loaded.virtual_sites is loaded.terms["inner"].virtual_sites


def test_repartitioning_ignores_sites():
    bonds = torchff.HarmonicBond([[0, 1], [1, 2]], [0.1, 0.02], 1e5)
    sites = AverageSites([2], [[0, 1]], [0.2, 0.8])
    model = Model({"bond": bonds}, masses=[12, 1, 0], virtual_sites=sites)
    heavier = torchff.repartition_hydrogen_mass(model, 3)
    assert heavier.masses.tolist() == [10, 3, 0]
    assert heavier.virtual_sites is model.virtual_sites


def midpoints(*rows):
    return AverageSites([row[0] for row in rows], [row[1:] for row in rows], [0.5, 0.5])


REFUSED = {
    "cycle, got atom [23] built on itself": lambda: VirtualSites(
        midpoints([1, 0, 2], [2, 0, 3], [3, 0, 2])
    ),
    "cycle, got atom 1 built": lambda: VirtualSites(midpoints([1, 0, 1])),
    "one virtual site at most, got 2 twice": lambda: VirtualSites([midpoints([2, 0, 1])] * 2),
    "among the model's 3 atoms.*got atom 3": lambda: Model(
        {}, masses=[1, 1, 0], virtual_sites=midpoints([2, 0, 3])
    ),
    "no mass, got 4 for atom 2": lambda: Model(
        {}, masses=[1, 1, 4], virtual_sites=midpoints([2, 0, 1])
    ),
    "constraints must not hold a virtual site, got atom 2": lambda: Model(
        {"inner": Model({}, constraint_pairs=[[0, 2]], constraint_lengths=0.1)},
        virtual_sites=midpoints([2, 0, 1]),
    ),
    "include those of the models among the terms, got none for atom 7": lambda: Model(
        {"inner": Model({}, virtual_sites=tangle_sites())}, virtual_sites=midpoints([4, 1, 2])
    ),
    r"parents must have shape \(1, 3\)": lambda: VirtualSites(
        OutOfPlaneSites([2], [[0, 1]], [1, 1, 1])
    ),
    r"weights must have shape \(2,\)": lambda: VirtualSites(AverageSites([2], [[0, 1]], [1, 0, 0])),
    "x_weights must add up to 0, got 2": lambda: VirtualSites(
        LocalFrameSites([2], [[0, 1]], [1, 0], [1, 1], [0, 0], [0, 0, 0])
    ),
    r"up to atom 11, got shape \(6, 3\)": lambda: Model({}, virtual_sites=tangle_sites())(
        torch.zeros(len(ATOMS), 3)
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()


def test_bad_values_in_a_call(refuses_value):
    model, coords = tangle(), tangle_coords()
    with refuses_value("singular"):
        model.place_sites(coords, torch.zeros(3, 3, dtype=torch.float64))
    with refuses_value("virtual sites must join atoms of one system"):
        model.place_sites(coords, batch=torch.arange(12) // 6)
