"""Any module as a term. The answers come from autograd on the bare module."""

import io

import pytest
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

import torchff
from torchff import Model, ModuleTerm


class Net(nn.Module):
    """Takes a frame or frames, and converts its input in place."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(-1, 1, 12, dtype=torch.float64).view(3, 4))

    def forward(self, coords: Tensor, box: Tensor | None = None) -> Tensor:
        coords *= 0.5
        if box is not None:
            coords = coords @ box.sin()
        return (coords @ self.weight).tanh().square().sum((-2, -1))


class Well(nn.Module):
    def forward(self, coords, depth: float = 2.0):
        return depth * coords.cos().sum().reshape(1, 1)


class IgnoresBox(nn.Module):
    def forward(self, coords, box):
        return coords.cos().sum()


class DetachesCoords(Net):
    def forward(self, coords):
        return (coords.detach() @ self.weight).sum()


class DetachesBox(nn.Module):
    def forward(self, coords, box):
        return (coords @ box.detach()).cos().sum()


def bare(module, coords, box):
    x = coords.clone().requires_grad_()
    energy = module(x.clone(), box)
    return [energy, *torch.autograd.grad(energy.sum(), x, create_graph=True)]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_every_mode_and_shape(coords, box, mode, batched, assert_same):
    term, frames = ModuleTerm(Net(), batched=batched), torch.stack([coords, 2 * coords])
    boxes = torch.stack([box, 1.1 * box])
    for x, cell in [
        (coords, None),
        (coords, box),
        (frames, box),
        (frames, boxes),
        (frames[:0], box),
    ]:
        expected = bare(term.module, x, cell)
        with mode():
            given = x.clone(), None if cell is None else cell.clone()
            found = term.evaluate_batch(*given, True, None)
            assert_same(term(*given), expected[0])
        assert_same(found, expected)
        assert_same(given, (x, cell))
        assert mode is torch.enable_grad or not any(each.requires_grad for each in found)
    assert term.module.weight.grad is None


def test_a_model_wraps_a_module(model, coords, box, assert_same):
    net = Net()
    both = model.with_terms({"net": net, "well": Well()})
    assert both.terms["net"].module is net and both.terms["bond"] is model.terms["bond"]
    assert "net" not in model.terms
    assert_same(both.energy_terms(coords, box)["well"], 2 * coords.cos().sum())
    expected = model.energy_and_forces(coords, box)[1] - bare(net, coords, box)[1]
    assert_same(both.energy_and_forces(coords, box)[1], expected + 2 * coords.sin())


def test_with_terms_keeps_masses_and_constraints_and_refuses_clashes():
    options = {"masses": [1, 2], "constraint_pairs": [[1, 0]], "constraint_lengths": 0.1}
    model = Model({"well": Well()}, **options, dtype=torch.float64)
    more = model.with_terms({"net": Net()})
    torch.testing.assert_close(dict(more.named_buffers()), dict(model.named_buffers()))
    with pytest.raises(ValueError, match="already has a term named 'well'"):
        model.with_terms({"well": Well()})
    with pytest.raises(ValueError, match="'net' must be float64, like the model, got float32"):
        model.with_terms({"net": Net().float()})


def test_derivatives_through_a_trajectory(coords, box, assert_same):
    term, start = ModuleTerm(Net()), coords.clone().requires_grad_()

    def slopes(gradient):
        x = start
        for _ in range(3):
            x = x - 0.1 * gradient(x, box * x.mean())  # forces are at a fixed box
        return torch.autograd.grad(x.square().sum(), [start, term.module.weight])

    found = slopes(lambda x, cell: -term.energy_and_forces(x, cell, True)[1])
    assert_same(found, slopes(torch.func.grad(lambda x, cell: term.module(x.clone(), cell))))


@pytest.mark.parametrize("make", [Net, IgnoresBox])
def test_the_virial(make, coords, box, assert_same):
    term, strain = ModuleTerm(make()), torch.eye(3, dtype=box.dtype, requires_grad=True)
    energy = term.module(coords @ strain, box @ strain)
    (slope,) = torch.autograd.grad(energy, strain, create_graph=True)
    expected = -0.5 * (slope + slope.T)
    with torch.inference_mode():
        assert_same(term.virial(coords.clone(), box.clone()), expected)
    assert_same(torch.vmap(term.virial)(coords[None], box[None])[0], expected)
    for weight in term.parameters():
        found = torch.autograd.grad(term.virial(coords, box, True).square().sum(), weight)
        assert_same(found, torch.autograd.grad(expected.square().sum(), weight))


def test_second_derivatives_in_every_mode(coords, box, assert_same):
    term, x = ModuleTerm(Net()), coords[:2]
    expected = torch.func.hessian(lambda x: term.module(x.clone(), box))(x).reshape(6, 6)

    def gradient(x):
        return -term.energy_and_forces(x, box)[1].flatten()

    assert_same(term.hessian(x, box), expected)
    assert_same(torch.func.hessian(term)(x, box).reshape(6, 6), expected)
    assert_same(torch.func.jacrev(gradient)(x).reshape(6, 6), expected)
    assert_same(torch.func.jacfwd(gradient)(x).reshape(6, 6), expected)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(gradient(forward_ad.make_dual(x, x.cos()))).tangent
    assert_same(tangent, expected @ x.cos().flatten())


def backward(model, *inputs):
    model(*(each.clone().requires_grad_() for each in inputs)).backward()


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **options)


OF_COORDS = {
    "forces": lambda model, x, box: model.energy_and_forces(x, box),
    "backward": backward,
    "hessian": lambda model, x, box: model.hessian(x, box),
    "grad": lambda model, x, box: torch.func.grad(model)(x, box),
    "jvp": lambda model, x, box: torch.func.jvp(lambda x: model(x, box), (x,), (x,)),
    "compiled": lambda model, x, box: compiled(model.energy_and_forces)(x, box),
}
OF_BOX = {
    "stress": lambda model, x, box: model.stress(x, box),
    "force loss": lambda model, x, box: (
        model.energy_and_forces(x, box.requires_grad_(), True)[1].sum().backward()
    ),
    "backward": backward,
    "grad": lambda model, x, box: torch.func.grad(model, 1)(x, box),
    "jvp": lambda model, x, box: torch.func.jvp(lambda box: model(x, box), (box,), (box,)),
}


@pytest.mark.parametrize("way", OF_COORDS)
def test_detached_coords_are_no_silent_zero(way, coords, box):
    model = Model({"well": Well(), "bad": DetachesCoords()})
    assert model(coords, box).isfinite()
    with pytest.raises(RuntimeError, match=r"no path from coords .* module DetachesCoords"):
        OF_COORDS[way](model, coords, box)


@pytest.mark.parametrize("way", OF_BOX)
def test_a_detached_box_is_no_silent_zero(way, coords, box):
    model = Model({"net": Net(), "bad": DetachesBox()})
    assert model.energy_and_forces(coords, box)[1].isfinite().all()
    with pytest.raises(RuntimeError, match="DetachesBox changes with the box"):
        OF_BOX[way](model, coords, box)


def test_a_compiled_module(coords, box, assert_same):
    net = Net()
    term, expected = ModuleTerm(compiled(net)), bare(net, coords, box)
    with torch.inference_mode():
        assert_same(term.evaluate_batch(coords, box, True, None), expected)
    loss = term.energy_and_forces(coords, box, True)[1].square().sum()
    wanted = torch.autograd.grad(expected[1].square().sum(), net.weight)
    assert_same(torch.autograd.grad(loss, net.weight), wanted)
    with pytest.raises(RuntimeError, match="no path from coords"):
        backward(ModuleTerm(compiled(DetachesCoords())), coords)


def test_a_compiled_model(coords, box, assert_same):
    model = Model({"net": Net(), "well": Well()})
    found = compiled(model.energy_and_forces, fullgraph=True)(coords, box)
    assert_same(found, model.energy_and_forces(coords, box))


@pytest.mark.torchscript
def test_scripted_and_traced_modules(coords, box, assert_same):
    plain = Model({"net": Net(), "well": Well(), "traced": IgnoresBox()})
    scripts = {name: torch.jit.script(plain.terms[name].module) for name in ("net", "well")}
    model = Model(scripts | {"traced": torch.jit.trace(IgnoresBox(), (coords, box))})
    expected = plain.energy_forces_and_stress(coords, box)
    for _ in range(3):  # the executor optimizes after two calls
        with torch.inference_mode():
            assert_same(model.energy_forces_and_stress(coords, box), expected)
    assert_same(torch.jit.script(model).energy_and_forces(coords, box), expected[:2])


@pytest.mark.torchscript
def test_a_scripted_model(coords, box, assert_same):
    model, file = Model({"net": Net(), "well": Well(), "other": IgnoresBox()}), io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    script = torch.jit.load(io.BytesIO(file.getvalue()))

    def results(module):
        x, cell = coords.clone().requires_grad_(), box.clone().requires_grad_()
        loss = module(x, cell) + module.energy_and_forces(x, cell, True)[1].square().sum()
        slopes = torch.autograd.grad(loss, [x, cell, *module.parameters()])
        return *module.energy_and_forces(coords, box), *slopes

    for _ in range(3):
        assert_same(results(script), results(model))
    with torch.inference_mode(), pytest.raises(torch.jit.Error, match="outside inference mode"):
        script.energy_and_forces(coords, box)
    with pytest.raises(torch.jit.Error, match="since the module IgnoresBox needs it"):
        script(coords)
    for module, message in [(DetachesCoords(), "no path from coords"), (DetachesBox(), "the box")]:
        with pytest.raises(torch.jit.Error, match=message):
            backward(torch.jit.script(ModuleTerm(module)), coords, box)
    assert torch.is_grad_enabled()


def test_bad_modules_and_calls(coords, box):
    with pytest.raises(TypeError, match=r"module must be an nn\.Module, got builtin"):
        ModuleTerm(torch.sum)
    with pytest.raises(TypeError, match="term 'x': module must have a forward"):
        Model({"x": nn.ModuleList()})
    with pytest.raises(TypeError, match=r"must take \(coords\) or \(coords, box\), got \(query"):
        ModuleTerm(nn.MultiheadAttention(2, 1))
    with pytest.raises(ValueError, match="the forward of Well takes no box"):
        ModuleTerm(Well(), periodic=True)
    with pytest.raises(ValueError, match="since Net is periodic"):
        ModuleTerm(Net(), periodic=True)(coords)
    with pytest.raises(ValueError, match=r"one energy for each frame, got shape \(32, 3\)"):
        ModuleTerm(nn.Tanh())(coords)
    with pytest.raises(TypeError, match="GRU must return a floating tensor, got tuple"):
        ModuleTerm(nn.GRU(3, 1).double())(coords)
    model = Model({"net": Net()})
    with pytest.raises(ValueError, match="batch must be None, since the module Net"):
        model(coords, batch=torch.zeros(32, dtype=torch.int64))
    with pytest.raises(NotImplementedError, match="the module Net gives one energy"):
        model.atom_energies(coords)
    with pytest.raises(ValueError, match="'net': the module Net is not a built-in term"):
        torchff.concatenate([model], [32])
