from contextlib import closing

import mdtraj
import numpy as np
import pytest
import sample_files as samples
from full_disk import size_limit
from sample_files import TRICLINIC

from torchff.io import Frame
from torchff.io.jobs.appending import GrowingFile
from torchff.io.trajectory.writer import TrajectoryWriter

FRAME = Frame(samples.ethanol_coords(), TRICLINIC)


def writer_of(file, interval=50):
    return TrajectoryWriter(file, samples.ethanol_topology(), 0.002, interval)


@pytest.mark.parametrize("name", ["run.xtc", "run.dcd"])
def test_frames_without_a_box(tmp_path, name):
    with closing(GrowingFile(tmp_path / name)) as file:
        for index in range(3):
            writer_of(file).write(50 * index, Frame(FRAME.coords + index, None))
    top = mdtraj.Topology.from_openmm(samples.ethanol_topology())
    read = mdtraj.load(tmp_path / name, top=top)
    assert read.unitcell_vectors is None
    assert read.xyz == pytest.approx(FRAME.coords + np.arange(3)[:, None, None], abs=6e-4)


def test_xtc_times_stay_right_when_steps_outgrow_32_bits(tmp_path):
    interval = 10**9
    with closing(GrowingFile(tmp_path / "run.xtc")) as file:
        for index in range(4):
            writer_of(file, interval).write(index * interval, FRAME)
    with mdtraj.open(str(tmp_path / "run.xtc")) as stream:
        assert stream.read()[1].tolist() == [0, 2e6, 4e6, 6e6]


@pytest.mark.parametrize("copies", [1, 200])  # less and more than the C library buffers
def test_a_frame_that_the_temporary_folder_cannot_hold_is_not_appended(tmp_path, copies, rng):
    topology = samples.ethanol_topology()
    for _ in range((copies - 1) * samples.ATOMS):
        topology.addAtom("X", None, list(topology.residues())[-1])
    frame = Frame(rng.uniform(0, 3, (copies * samples.ATOMS, 3)), TRICLINIC)
    with closing(GrowingFile(tmp_path / "run.xtc")) as file:
        with pytest.raises(OSError, match="that disk may be full"), size_limit(120):
            TrajectoryWriter(file, topology, 0.002, 1).write(0, frame)
        assert file.path.read_bytes() == b""
