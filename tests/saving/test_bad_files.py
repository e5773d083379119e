"""A file that is not a whole, valid model gets an error that says what is wrong."""

import copy
import hashlib
import json

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import torchff
from torchff.io.saving.records import describe, rebuild


def rewrite(path, edit, version="1"):
    """Edits the file as another program would, from the format's documentation alone."""
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["torchff.model"])
    tensors = safetensors.numpy.load(path.read_bytes())
    edit({each["name"]: each["term"] for each in description["model"]["terms"]}, tensors)
    text = json.dumps(description)
    digest = hashlib.sha256(text.encode())
    for name, values in sorted(tensors.items()):
        digest.update(f"\n{name} {values.dtype} {','.join(map(str, values.shape))}\n".encode())
        digest.update(values.tobytes())
    metadata = {"version": version, "model": text, "sha256": digest.hexdigest()}
    safetensors.numpy.save_file(tensors, path, {f"torchff.{k}": v for k, v in metadata.items()})


def refused(path, message):
    with pytest.raises(ValueError, match=message) as raised:
        torchff.load_model(path)
    assert str(raised.value).startswith(f"{path}: ")


def test_a_missing_file_or_folder(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.safetensors"):
        torchff.load_model(tmp_path / "absent.safetensors")
    with pytest.raises(FileNotFoundError, match=r"absent/model\.safetensors"):
        torchff.save_model(model, tmp_path / "absent" / "model.safetensors")


def test_truncated_files(path):
    whole = path.read_bytes()
    for size in (0, 5, 9, 200, len(whole) - 100, len(whole) - 1):
        path.write_bytes(whole[:size])
        refused(path, "the file is truncated")


def test_foreign_files(model, path):
    torch.save(model, path)
    refused(path, "not a file that torchff.save_model wrote")
    path.write_text("CRYST1   20.000   20.000   20.000  90.00  90.00  90.00 P 1\n")
    refused(path, "torchff.load reads structures")
    safetensors.numpy.save_file({"weight": np.ones(3)}, path)
    refused(path, "a safetensors file, but not one that torchff.save_model wrote")


def test_a_newer_file(path):
    rewrite(path, lambda *_: None, version="2")
    refused(path, "format version 2, and this torchff reads up to version 1: upgrade")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data + b"\0",
        lambda data: data.replace(b":0.9,", b":0.8,"),
        lambda data: data.replace(b'"F64"', b'"I64"', 1),
        lambda data: data.replace(b'"F64"', b'"F16"', 1),
        lambda data: data.replace(b"data_offsets", b"data_offsetz", 1),
        lambda data: data[:9] + b"\xff" + data[10:],
    ],
)
def test_corrupted_files(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    refused(path, "the file is corrupted")


def options(term, **changes):
    return lambda terms, _: terms[term]["options"].update(changes)


def tensor(name, values):
    return lambda _, tensors: tensors.update({f"terms.{name}": np.array(values)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda terms, _: terms["bond"].update(kind="torch.nn.Linear"), "no kind of term 'torch"),
        (lambda _, tensors: tensors.pop("terms.bond.k"), "'terms.bond.k', which is missing"),
        (options("bond", scale=2), "'bond': options has 'scale', which this torchff does not"),
        (options("vdw", cutoff="1"), "cutoff must be a finite number"),
        (options("ewald", switch_distance=5), "switch_distance must be between"),
        (options("ewald", electrostatics={"kind": "P3M"}), "of the kind 'P3M'"),
        (tensor("bond.k", [1.0, 2.0, 3.0]), r"k must have shape \(2,\)"),
        (tensor("bond.k", 1.0), r"k must have shape \(2,\), got \(\)"),
        (tensor("bond.k", [1, 2]), "k must be torch.float64"),
        (tensor("bond.types.0", [0, 2]), "types must hold indices from 0 to 1"),
        (tensor("bond.types.0", [0]), "the types of b0 must have shape"),
        (tensor("ewald.exclusions", [[0, 6]]), "exclusions must hold indices from 0 to 5"),
        (tensor("vdw.atom_types", [2] * 6), "atom_types must hold indices from 0 to 1"),
        (tensor("nested.masses", [-1.0] * 6), "masses must be zero or positive"),
        (tensor("spare", [1.0]), "no term uses the tensor 'terms.spare'"),
    ],
)
def test_invalid_models(path, edit, message):
    rewrite(path, edit)
    refused(path, f"not a valid model: .*{message}")


def places(value, route=()):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield route, key
        yield from places(value[key], (*route, key))


def test_every_field_is_checked(model):
    record, tensors = describe(torchff.Model({n: model.terms[n] for n in ("bond", "ewald")}))
    for route, key in places(record):
        edited = parent = copy.deepcopy(record)
        for step in route:
            parent = parent[step]
        parent[key] = [{}]  # which is valid nowhere
        with pytest.raises(ValueError):
            rebuild(edited, tensors)
