"""Models as TorchScript."""

import copy
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import torchff

pytestmark = pytest.mark.torchscript


def saved(script):
    file = io.BytesIO()
    torch.jit.save(script, file)
    file.seek(0)
    return file


def kept_list(script):
    return script._script_state[3]


@pytest.fixture
def model(build):
    """Every kind of term, and every kind of electrostatics."""
    field = torchff.Nonbonded(
        torch.linspace(-0.5, 0.5, 32, dtype=torch.float64), [[0.1]], [[0.4]], atom_types=[0] * 32,
        cutoff=1, switch_distance=0.5, electrostatics=torchff.ReactionField(40),
    )  # fmt: skip
    vacuum = torchff.Nonbonded(field.charges, 0.1, 0.2, periodic=False)
    idle = torchff.Model({})
    return torchff.Model({"inner": build(), "field": field, "vacuum": vacuum, "idle": idle})


@pytest.fixture
def script(model):
    return torch.jit.load(saved(torch.jit.script(model)))


def test_a_loaded_script_gives_the_models_results(script, model, coords, box, assert_same):
    for scale in (1.0, 1.001, 0.9, 1.0):  # the executor optimizes after two calls
        inputs = scale * coords, scale * box
        assert_same(script(*inputs), model(*inputs))
        assert_same(script.energy_terms(*inputs), model.energy_terms(*inputs))
        found = script.energy_and_forces(*inputs)
        assert_same(found, model.energy_and_forces(*inputs))
        assert not any(each.requires_grad for each in found)
    assert torch.is_grad_enabled()


def test_training_a_script(script, model, coords, box):
    def gradients(module):
        x, h = coords.clone().requires_grad_(), box.clone().requires_grad_()
        loss = module(x, h) + module.energy_and_forces(x, h, True)[1].square().mean()
        named = dict(module.named_parameters())
        return torch.autograd.grad(loss, [x, h, *(named[name] for name in sorted(named))])

    with torch.inference_mode():  # leaves a list that backward could not save
        script(coords, box)
    expected = gradients(model)
    for _ in range(3):
        torch.testing.assert_close(gradients(script), expected)


WITHOUT_PYTHON_RULES = """
import importlib, sys, types, torch

for name in ("torchff", "torchff.ops"):  # which importing a native module would bring in
    sys.modules[name] = types.ModuleType(name)
folder, *modules = sys.argv[1:]
for name in modules:
    importlib.import_module(name)
script, inputs = torch.jit.load(f"{folder}/script"), torch.load(f"{folder}/inputs")
torch.save([script.energy_and_forces(*each) for each in inputs], f"{folder}/results")
"""


def test_a_saved_script_needs_the_native_operators_alone(
    model, coords, box, tmp_path, assert_same, backend
):
    if backend == "emulated":
        pytest.skip("another process has no emulator")
    batch = torch.zeros(len(coords), dtype=torch.int64)
    inputs = [(coords, box), (coords + 0.001, box), (coords, box, False, batch)]
    torch.jit.save(torch.jit.script(model), tmp_path / "script")
    torch.save(inputs, tmp_path / "inputs")
    modules = {name: each for name, each in sys.modules.items() if name.startswith("torchff_")}
    (folder,) = {Path(each.__file__).parent for each in modules.values()}
    command = [sys.executable, "-c", WITHOUT_PYTHON_RULES, tmp_path, *modules]
    subprocess.run(command, cwd=folder, check=True)
    expected = [model.energy_and_forces(*each) for each in inputs]
    assert_same(torch.load(tmp_path / "results"), expected)


def test_a_script_keeps_its_list(model, coords, box, is_kept, assert_same):
    term = model.terms["field"]
    script = torch.jit.script(term)
    script(coords, box)
    first = kept_list(script)
    script(coords + 0.01 * coords.sin(), box)
    assert is_kept(kept_list(script), first)
    moved = coords.roll(1, 1)
    assert_same(script(moved, box), term(moved, box))
    assert not is_kept(kept_list(script), first)


def test_a_list_in_a_file_is_not_trusted(model, coords, box, assert_same):
    script = torch.jit.script(model.terms["field"])
    expected = script(coords, box)
    kept_list(script)[64:] = 255  # as if from another version
    for other in (torch.jit.load(saved(script)), copy.deepcopy(script)):
        assert_same(other(coords, box), expected)
    with torch.inference_mode():
        assert_same(torch.jit.load(saved(script))(coords, box), expected)


def test_a_thread_that_is_not_alone_leaves_the_list_be(model, coords, box, assert_same):
    term = model.terms["field"]
    script, moved = torch.jit.script(term), coords.roll(1, 1)
    script(coords, box)
    first = kept_list(script)
    script._script_state[0].zero_()  # another thread enters
    assert_same(script(moved, box), term(moved, box))
    assert kept_list(script) is first
    script._script_state[1].zero_()
    script(moved, box)
    assert kept_list(script) is not first


def test_threads_share_a_script(script, model, coords, box, assert_same):
    inputs = [(scale * coords, scale * box) for scale in (1.0, 0.8, 1.2)]
    expected = [model.energy_and_forces(*each) for each in inputs]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda each: script.energy_and_forces(*each), 30 * inputs))
    assert_same(found, 30 * expected)


def test_a_script_changes_precision(script, coords, box):
    expected = script(coords, box)
    found = script.to(torch.float32)(coords.float(), box.float())
    torch.testing.assert_close(found, expected.float(), rtol=1e-5, atol=0)


def test_a_script_names_bad_input(script, coords, box):
    with pytest.raises(torch.jit.Error, match=r"box must have shape \(3, 3\), got \(3,\)"):
        script(coords, box[0])
    with pytest.raises(torch.jit.Error, match="since Nonbonded is periodic"):
        script(coords)


def test_a_script_holds_the_mesh_to_its_tolerance(backend):
    if backend != "cpu":
        pytest.skip("the error comes late")
    model, coords, box, _ = torchff.water_box(1)
    with pytest.raises(RuntimeError, match="box must suit the mesh"):
        torch.jit.script(model)(2 * coords, 2 * box)


class Spring(torchff.Term):
    def evaluate(
        self, coords: torch.Tensor, box: torch.Tensor | None, gradient: bool
    ) -> list[torch.Tensor]:
        energy = coords.square().sum()
        return [energy, 2 * coords] if gradient else [energy]


class Host(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, coords, box):
        return self.model.energy_and_forces(coords, box)[1]


def test_a_term_of_ones_own_in_a_module_of_ones_own(model, coords, box, assert_same):
    host = Host(torchff.Model({"spring": Spring(), "field": model.terms["field"]}))
    assert_same(torch.jit.script(host)(coords, box), host(coords, box))
    assert host.model.terms["field"] is model.terms["field"]


def test_torch_func_gets_an_error_and_no_silent_zero(build, coords, box, assert_same):
    model = build()
    script = torch.jit.script(model)
    bond = torch.jit.script(torchff.HarmonicBond([[0, 1]], 1, 9).to(coords))

    def loss(x):
        return bond.energy_and_forces(x)[1].square().sum()

    frames = torch.stack([coords, coords])
    with pytest.raises(RuntimeError, match="cannot differentiate a script"):
        torch.func.grad(loss)(coords)
    with pytest.raises(RuntimeError, match="cannot differentiate a script"):
        torch.func.grad(lambda x: torch.vmap(loss)(x).sum())(frames)
    with pytest.raises(RuntimeError, match="cannot take a script"):
        torch.vmap(script, (0, None))(frames, box)
    assert_same(script(coords, box), model(coords, box))
