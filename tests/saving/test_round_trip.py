"""What is saved comes back, and what cannot come back is not saved."""

import inspect
import json
import math
import os
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize

import torchff
from torchff.terms.lists import KeptLists
from torchff.terms.replay import Replayer

DATA = Path(__file__).parents[1] / "data"


def contents(value):
    """Every attribute, so that one which the format does not know shows as a difference."""
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.shape, value.requires_grad, repr(value.tolist())
    if isinstance(value, nn.Module | torchff.ParameterTypes):
        return type(value), contents(vars(value)), list(getattr(value, "_modules", ()))
    if isinstance(value, dict):
        return {key: contents(each) for key, each in value.items()}
    return None if isinstance(value, KeptLists | Replayer) else value


def round_trip(model, tmp_path):
    torchff.save_model(model, tmp_path / "again")
    return torchff.load_model(tmp_path / "again", device=torch.get_default_device())


def test_the_sample_has_every_term_and_option(arguments):
    """A new term or option must join the sample, and so the round trip."""
    exported = [*vars(torchff).values(), *vars(torchff.terms).values()]
    classes = {each for each in exported if inspect.isclass(each)}
    terms = {each for each in classes if issubclass(each, torchff.Term)}
    terms -= {torchff.Term, torchff.ModuleTerm, torchff.CustomTerm}
    assert {cls for cls, _ in arguments.values()} == terms
    for cls in terms:
        samples = [given for each, given in arguments.values() if each is cls]
        passed_on = {"options", "dtype"}
        assert set().union(*samples) >= set(inspect.signature(cls).parameters) - passed_on, cls
    saved_fields = {
        torchff.PME: ["alpha", "mesh", "order"],
        torchff.ReactionField: ["dielectric"],
        torchff.Ewald: ["alpha", "waves"],
        torchff.Rescaling: ["alpha", "beta", "gamma"],
        torchff.Neck: ["atom_types", "d0", "m0", "scale", "reach"],
        torchff.ParameterOffsets: ["names", "indices", "charge", "sigma", "epsilon"],
        torchff.TabulatedFunction: ["values", "ranges", "periodic"],
        torchff.ScaledPairs: ["pairs", "coulomb", "lennard_jones"],
        torchff.Exceptions: ["pairs", "charge_products", "sigma", "epsilon"],
        torchff.ParameterTypes: ["names", "index"],
    }
    for cls, names in saved_fields.items():
        assert list(inspect.signature(cls).parameters) == names


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_everything_comes_back(model, coords, box, tmp_path, dtype):
    loaded = round_trip(model.to(dtype), tmp_path)
    assert contents(loaded) == contents(model)
    assert loaded.terms["cosine"].k is loaded.terms["angle"].k
    assert loaded.terms["bond"].types["k"] is loaded.terms["bond"].types["b0"]
    inputs = coords.to(dtype), box.to(dtype)
    torch.testing.assert_close(loaded.energy_and_forces(*inputs), model.energy_and_forces(*inputs))
    pme = loaded.terms["ewald"].electrostatics
    assert pme.for_box(2 * box).mesh > pme.mesh


def test_trained_and_edited_values_come_back(model, tmp_path):
    terms = model.terms
    terms["morse"].d.data[0] = -3.0
    terms["ewald"].epsilon.data[0] = -0.01
    terms["slater"].A.data[0, 1] = 7.0
    terms["bond"].k.data[1] = math.nan
    terms["fixed_mesh"].periodic = None
    terms["field"].electrostatics = torchff.ReactionField(math.inf)
    terms["vdw"].exclusions = terms["vdw"].exclusions.flip(0)
    assert contents(round_trip(model, tmp_path)) == contents(model)


def test_a_loaded_system_comes_back(tmp_path):
    model = torchff.water_box(repeats=1).model.to(torch.get_default_device())
    assert contents(round_trip(model, tmp_path)) == contents(model)


def test_dtype_and_device(model, path):
    loaded = torchff.load_model(str(path), dtype=torch.float32)
    assert contents(loaded) == contents(model.float())
    loaded = torchff.load_model(path, device="meta")
    index = loaded.terms["bond"].types["k"].index
    assert all(each.is_meta for each in (*loaded.parameters(), *loaded.buffers(), index))
    with pytest.raises(ValueError, match=r"^dtype must be torch.float32 or torch.float64"):
        torchff.load_model(path, dtype=torch.float16)


def test_a_version_1_file_gives_its_energies():
    """Never regenerate these two files: they stand for the ones that users keep."""
    stored = json.loads((DATA / "model_v1.json").read_text())
    coords, box = (torch.tensor(stored[key], dtype=torch.float64) for key in ("coords", "box"))
    model = torchff.load_model(DATA / "model_v1.safetensors", device=coords.device)
    with torch.no_grad():
        energies = {name: float(each) for name, each in model.energy_terms(coords, box).items()}
    assert energies == pytest.approx(stored["energies"], rel=1e-10)
    assert model.terms["bond"].types["k"].names == ("C-H", "Cα-N")
    assert model.terms["nested"].constraint_lengths.tolist() == [0.17]
    assert model.terms["ewald"].electrostatics.spacing == stored["spacing"]
    assert not model.terms["ewald"].sigma.requires_grad


class Stiffer(torchff.HarmonicBond):
    pass


def add(name, term):
    return lambda terms: terms["nested"].terms.update({name: term})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (add("mine", Stiffer([], 1, 1)), "term 'nested': term 'mine': Stiffer is not a built-in"),
        (
            add("net", torchff.ModuleTerm(nn.Linear(3, 1))),
            "term 'net': the module Linear is not a built-in term: leave it out",
        ),
        (add("late", torchff.HarmonicBond([], 1, 1)), "late.b0 must be torch.float64"),
        (
            lambda terms: parametrize.register_parametrization(terms["bond"], "k", nn.Softplus()),
            "ParametrizedHarmonicBond is not a built-in",
        ),
        (lambda terms: terms["bond"].register_buffer("scale", torch.ones(())), "scale is no part"),
        (lambda terms: setattr(terms["vdw"], "cutoff", -1), "'vdw': cutoff must be a positive"),
        (lambda terms: terms["bond"].to("meta"), "atoms is on the meta device"),
    ],
)
def test_what_would_not_come_back_is_refused(model, path, edit, message):
    before = path.read_bytes()
    edit(model.terms)
    with pytest.raises(ValueError, match=f"cannot save the model: .*{message}"):
        torchff.save_model(model, path)
    assert path.read_bytes() == before


def test_a_lone_term_is_refused(model, path):
    with pytest.raises(TypeError, match=r"must be a torchff\.Model, got HarmonicBond"):
        torchff.save_model(model.terms["bond"], path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file(model, path, monkeypatch, failure):
    def fail(_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        torchff.save_model(model.float(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_the_extra_is_named_if_missing(model, path, monkeypatch):
    for module in ("safetensors", "safetensors.numpy"):
        monkeypatch.setitem(sys.modules, module, None)
    for call in (lambda: torchff.load_model(path), lambda: torchff.save_model(model, path)):
        with pytest.raises(ImportError, match=r"pip install 'torchff\[safetensors\]'"):
            call()


def test_neither_openmm_nor_pickle_is_used(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openmm", None)
    for module, name in [(pickle, "load"), (pickle, "loads"), (torch, "load"), (torch, "save")]:
        monkeypatch.delattr(module, name)
    assert list(round_trip(model, tmp_path).terms) == list(model.terms)
