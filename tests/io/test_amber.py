"""What a prmtop may hold, and where its coordinates may come from."""

import re

import numpy as np
import pytest
import sample_files as samples
from sample_files import TRICLINIC

import torchff


def add_12_6_4(text):
    return text + "%FLAG LENNARD_JONES_CCOEF\n%FORMAT(5E16.8)\n" + (f"{1:16.8E}" * 5 + "\n") * 2


def add_nbfix(text):
    """The second coefficient is that of the first two types."""
    return re.sub(r"(LENNARD_JONES_ACOEF\n.*\n.{16}).{16}", rf"\g<1>{5e4:16.8E}", text)


@pytest.mark.parametrize("edits", [[add_12_6_4], [add_nbfix], [add_12_6_4, add_nbfix]])
def test_extensions_of_lennard_jones_are_refused_by_name(prmtop, inpcrd, edits):
    for edit in edits:
        prmtop.write_text(edit(prmtop.read_text()))
    with pytest.raises(ValueError, match=r"ethanol\.prmtop.*does not support") as raised:
        torchff.load(prmtop, inpcrd)
    message = str(raised.value).partition("does not support")[2]
    assert ("12-6-4" in message) == (add_12_6_4 in edits)
    assert ("off-diagonal" in message) == (add_nbfix in edits)
    assert "Custom" not in message


@pytest.mark.parametrize("name", ["run.dcd", "run.xtc"])
def test_the_first_frame_of_a_trajectory(prmtop, tmp_path, name):
    frames = [samples.ethanol_coords(), 1.1 * samples.ethanol_coords()]
    path = samples.write_trajectory(tmp_path / name, frames, [TRICLINIC, 1.1 * TRICLINIC])
    _, coords, box, _ = torchff.load(path, prmtop)
    np.testing.assert_allclose(coords, frames[0], atol=1e-3)
    np.testing.assert_allclose(box, TRICLINIC, atol=1e-5)
    assert torchff.load(samples.write_prmtop(prmtop, periodic=False), path).box is None
