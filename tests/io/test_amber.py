"""What a prmtop may hold, and where its coordinates may come from."""

import re

import numpy as np
import pytest
import sample_files as samples
import torch
from openmm import app
from sample_files import TRICLINIC

import torchff


def add_12_6_4(text):
    return text + "%FLAG LENNARD_JONES_CCOEF\n%FORMAT(5E16.8)\n" + (f"{1:16.8E}" * 5 + "\n") * 2


def add_nbfix(text):
    """The second coefficient is that of the first two types."""
    return re.sub(r"(LENNARD_JONES_ACOEF\n.*\n.{16}).{16}", rf"\g<1>{5e4:16.8E}", text)


@pytest.mark.parametrize("edits", [[add_12_6_4], [add_nbfix], [add_12_6_4, add_nbfix]])
def test_extensions_of_lennard_jones(prmtop, inpcrd, edits):
    for edit in edits:
        prmtop.write_text(edit(prmtop.read_text()))
    loaded = torchff.load(prmtop, inpcrd, nonbonded="no-cutoff", dtype=torch.float64)
    samples.assert_like_openmm(loaded, app.AmberPrmtopFile(str(prmtop)).createSystem())
    types = loaded.model.terms["nonbonded"].types
    assert types["charges"].names[0] == "Residue EOH C1"
    assert add_nbfix not in edits or "sigma" not in types


def test_a_cut_in_the_12_6_4_coefficients(prmtop, inpcrd):
    prmtop.write_text(add_12_6_4(prmtop.read_text())[:-17])
    with pytest.raises(ValueError, match="truncated: the section LENNARD_JONES_CCOEF has 9"):
        torchff.load(prmtop, inpcrd)


@pytest.mark.parametrize("name", ["run.dcd", "run.xtc"])
def test_the_first_frame_of_a_trajectory(prmtop, tmp_path, name):
    frames = [samples.ethanol_coords(), 1.1 * samples.ethanol_coords()]
    path = samples.write_trajectory(tmp_path / name, frames, [TRICLINIC, 1.1 * TRICLINIC])
    _, coords, box, _ = torchff.load(path, prmtop)
    np.testing.assert_allclose(coords, frames[0], atol=1e-3)
    np.testing.assert_allclose(box, TRICLINIC, atol=1e-5)
    assert torchff.load(samples.write_prmtop(prmtop, periodic=False), path).box is None
