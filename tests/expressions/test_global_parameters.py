import pytest
import torch

import torchff


def test_a_generic_term_refuses_a_value_for_each_frame():
    term = torchff.CustomBond("lambda*r", [[0, 1], [1, 2]], globals={"lambda": 1.0})
    frames, values = torch.eye(3).expand(2, 3, 3), {"globals.values.0": torch.tensor([0.0, 1.0])}
    with pytest.raises(ValueError, match="lambda of CustomBond must be a scalar"):
        torch.func.functional_call(term, values, frames)
    energies = torch.vmap(lambda v: torch.func.functional_call(term, v, frames[0]))(values)
    assert energies.tolist() == pytest.approx([0, 8**0.5])


def test_an_unknown_name_is_shown_with_the_known_ones():
    with pytest.raises(KeyError, match=r"'lamda' is not among \['lambda'\]"):
        torchff.GlobalParameters({"lambda": 1.0}, torch.float32)["lamda"]
