"""`concatenate` reads terms as a file does, so it is tried on the same sample of every kind."""

import copy

import pytest
import torch

import torchff

REFUSED = ("centroid", "hbond", "triples", "offsets")
IN_ALL_OR_NONE = ("hct", "gbn", "custom_pairs", "custom_gb", "mutual", "extrapolated")
IN_ALL_OR_NONE += ("cmm_cluster", "cmm_box")


def alone(model, *names):
    return torchff.Model({name: model.terms[name] for name in names}, masses=model.masses)


def assert_joins(models, coords, box):
    frames = [coords * (1 + 0.1 * i) for i in range(len(models))]
    joined, batch = torchff.concatenate(models)
    energies, forces = joined.energy_and_forces(torch.cat(frames), box, batch=batch)
    for model, frame, *found in zip(models, frames, energies, forces.split(6), strict=True):
        torch.testing.assert_close(tuple(found), model.energy_and_forces(frame, box))


def test_each_system_keeps_its_own_values(model, coords, box):
    first = alone(model, *(name for name in model.terms if name not in REFUSED))
    second = copy.deepcopy(first)
    for name, parameter in second.named_parameters():
        if not any(shared in name for shared in (".globals.", ".functions.", ".cmm_")):
            parameter.data *= 1.05
    assert_joins([first, second], coords, box)


def test_a_system_may_lack_a_term_and_the_sites(model, coords, box):
    full = alone(model, *(name for name in model.terms if name not in REFUSED + IN_ALL_OR_NONE))
    assert_joins([alone(model, "bond"), full, alone(model, "cmap")], coords, box)


def test_a_global_parameter_is_shared_by_name(model):
    joined = torchff.concatenate([alone(model, "mapped"), alone(model, "custom_bond")]).model
    assert joined.terms["mapped"].globals["scale"] is joined.terms["custom_bond"].globals["scale"]


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("centroid", None, "a CustomCentroidBond cannot be concatenated"),
        ("offsets", None, "OffsetNonbonded cannot be concatenated"),
        ("gbn", lambda terms: terms.pop("gbn"), "must be in every model or in none"),
        ("mapped", lambda terms: terms["mapped"].globals["scale"].data.add_(1), "got 0.7 and 1.7"),
        (
            "external",
            lambda terms: terms["external"].functions["f"].data.mul_(2),
            "function f must",
        ),
        (
            "cmap",
            lambda terms: setattr(terms["cmap"].energies, "data", torch.ones(3, 5, 5).double()),
            r"each entry of energies must be the same in every model, got \(4, 4\)",
        ),
    ],
)
def test_what_cannot_be_joined_is_refused(model, name, edit, message):
    first = alone(model, name)
    second = copy.deepcopy(first)
    if edit:
        edit(second.terms)
    with pytest.raises(ValueError, match=f"term '{name}': .*{message}"):
        torchff.concatenate([first, second])
