"""A program that was written against a release keeps working."""

import argparse
import inspect

import pytest
import torch
from promises import record, surface

from torchff import cli, ops
from torchff.ops._batches import Layout


@pytest.mark.parametrize("name", record.RECORDS)
def test_all_that_is_recorded_still_serves(name):
    promised = record.read(name)
    assert len(promised) > 50
    assert record.breaks(name, promised, record.RECORDS[name][0]()) == []


SCHEMA = "(Tensor x, float k=1., Tensor? offsets=None) -> Tensor"
SIGNATURE = "(a, b=1, *, c=None, **rest)"
FLAG = '{"default": "a", "choices": ["a", "b"]}'


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "serves"),
    [
        ("operators", SCHEMA, "None)", "None, bool more=False)", True),
        ("operators", SCHEMA, "Tensor x", "Tensor? x", True),
        ("operators", SCHEMA, "Tensor? offsets", "bool more=False, Tensor? offsets", False),
        ("operators", SCHEMA, "None)", "None, *, bool more)", False),
        ("operators", SCHEMA, "k=1.", "k=2.", False),
        ("operators", SCHEMA, "k=1.", "c=1.", False),
        ("operators", SCHEMA, "float k=1.", "int k=1", False),
        ("operators", SCHEMA, "Tensor x", "Tensor(a!) x", False),
        ("operators", SCHEMA, "-> Tensor", "-> (Tensor, Tensor)", False),
        ("python", SIGNATURE, "b=1", "b=1, more=2", True),
        ("python", SIGNATURE, "*, ", "", True),
        ("python", SIGNATURE, "(a", "(a=0", True),
        ("python", SIGNATURE, "b=1", "more=2, b=1", False),
        ("python", SIGNATURE, "b=1, *", "*, b=1", False),
        ("python", SIGNATURE, "b=1", "b=2", False),
        ("python", SIGNATURE, "b=1", "b", False),
        ("python", SIGNATURE, "c=None", "d=None", False),
        ("python", SIGNATURE, "c=None", "c=None, more", False),
        ("python", SIGNATURE, ", **rest", "", False),
        ("python", SIGNATURE, SIGNATURE, "", False),
        ("flags", FLAG, '"b"', '"b", "c"', True),
        ("flags", FLAG, ', "b"', "", False),
        ("flags", FLAG, ': "a"', ': "b"', False),
        ("flags", FLAG, "{", '{"nargs": 0, ', False),
        ("flags", FLAG, "{", '{"required": true, ', False),
    ],
)
def test_a_change_is_told_from_a_break(name, text, old, new, serves):
    assert old in text
    assert (record.breaks(name, {"f": text}, {"f": text.replace(old, new)}) == []) == serves


def test_a_loss_or_a_new_demand_is_a_break():
    parser = argparse.ArgumentParser()

    def entries():
        return {f"torchff run {name}": text for name, text in surface.flags_of(parser).items()}

    before = entries()
    parser.add_argument("--more")
    assert record.breaks("flags", before, entries()) == []
    assert record.breaks("flags", entries(), before) == ["torchff run --more is gone"]
    parser.add_argument("file")
    assert record.breaks("flags", before, entries()) == ["torchff run <1> is new, and required"]


def test_flags_cannot_be_shortened(capfd):
    """Or a new flag could make an old abbreviation ambiguous."""
    assert cli.main(["fit", "fit.toml", "--over"]) == 2
    assert "unrecognized arguments: --over" in capfd.readouterr().err


def test_typed_functions_take_their_arguments_in_the_operators_order():
    checked = 0
    for name in ops.__all__:
        if schema := record.read("operators").get(f"compute_{name}"):
            names = [each.name for each in torch._C.parse_schema(f"any::any{schema}").arguments]
            assert list(inspect.signature(getattr(ops, name)).parameters) == names, name
            checked += 1
    assert checked > 30


def test_an_option_after_offsets_reaches_the_reference():
    library = torch.library.Library("promises", "FRAGMENT")
    library.define("later(Tensor coords, Tensor? offsets=None, int power=2) -> Tensor")
    layout = Layout(torch.ops.promises.later.default)
    energies = layout.over_systems(lambda coords, power=2: coords.pow(power).sum())
    coords = torch.tensor([[1.0, 0, 0], [2, 0, 0], [3, 0, 0]])
    assert energies(coords, None, 3) == 36
    assert energies(coords, torch.tensor([0, 2, 3]), 3).tolist() == [9, 27]
