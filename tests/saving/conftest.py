import pytest
import torch
from sample_terms import sample_arguments, sample_box, sample_coords

import torchff

box = pytest.fixture(sample_box, name="box")
coords = pytest.fixture(sample_coords, name="coords")
arguments = pytest.fixture(sample_arguments, name="arguments")


@pytest.fixture
def model(arguments):
    terms = {name: cls(**given, dtype=torch.float64) for name, (cls, given) in arguments.items()}
    types = torchff.ParameterTypes(("C-H", "Cα-N"), torch.tensor([1, 0]))
    terms["bond"].types = {"b0": types, "k": types}
    terms["ewald"].sigma.requires_grad_(False)
    terms["cosine"].k = terms["angle"].k
    return torchff.Model(terms, masses=[1.0, 2.0, 3.0, 4.0, 0.0, 6.0])


@pytest.fixture
def path(tmp_path, model):
    torchff.save_model(model, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"
