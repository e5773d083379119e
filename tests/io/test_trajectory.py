import gzip

import numpy as np
import pytest
import sample_files as samples
from mdtraj.formats import XTCTrajectoryFile
from sample_files import ATOMS, TRICLINIC

from torchff.io import read_frames

FRAMES = [samples.ethanol_coords() * scale for scale in (1.0, 1.1, 1.2)]
BOXES = [TRICLINIC * scale for scale in (1.0, 1.1, 1.2)]


@pytest.fixture(params=["run.dcd", "run.xtc"])
def path(request, tmp_path):
    return samples.write_trajectory(tmp_path / request.param, FRAMES, BOXES)


@pytest.mark.parametrize("packed", [False, True])
def test_each_frame_has_its_own_box_and_nothing_is_printed(path, packed, capfd):
    if packed:
        content = gzip.compress(path.read_bytes())
        path = path.with_name(f"{path.name}.gz".upper())
        path.write_bytes(content)
    coords, boxes = zip(*read_frames(path, ATOMS), strict=True)
    np.testing.assert_allclose(coords, FRAMES, atol=6e-4)  # XTC keeps three decimals
    np.testing.assert_allclose(boxes, BOXES, atol=1e-5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["gas.dcd", "gas.xtc"])
def test_frames_without_a_box(tmp_path, name):
    path = samples.write_trajectory(tmp_path / name, FRAMES)
    assert [frame.box for frame in read_frames(path, ATOMS)] == [None] * 3


def test_an_xtc_file_too_small_to_be_compressed(tmp_path):
    frames = np.array(FRAMES, dtype=np.float32)[:, :9]
    with XTCTrajectoryFile(str(tmp_path / "small.xtc"), "w") as writer:
        writer.write(frames)
    assert np.array_equal([each.coords for each in read_frames(tmp_path / "small.xtc", 9)], frames)


def test_a_wrong_atom_count(path):
    with pytest.raises(ValueError, match=f"{path.name}: .* system's 30 atoms, got 27"):
        next(read_frames(path, 30))


def test_a_truncated_file_is_refused_before_its_first_frame(path):
    whole = path.read_bytes()
    for cut in range(9, len(whole), 8):
        path.write_bytes(whole[:cut])
        with pytest.raises(ValueError, match=f"{path.name}: the file is truncated"):
            next(read_frames(path, ATOMS))


def test_a_dcd_file_cut_between_frames(tmp_path):
    shorter = samples.write_trajectory(tmp_path / "shorter.dcd", FRAMES[:2], BOXES)
    path = samples.write_trajectory(tmp_path / "run.dcd", FRAMES, BOXES)
    path.write_bytes(path.read_bytes()[: shorter.stat().st_size])
    with pytest.raises(ValueError, match="truncated: it holds 2 whole frames of 3"):
        next(read_frames(path, ATOMS))


def test_unreadable_files(path):
    for content, cause in [(b"", "the file is empty"), (b"ATOM " * 50, "expected an? (DCD|XTC)")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{path.name}: {cause}"):
            next(read_frames(path, ATOMS))
    with pytest.raises(ValueError, match=r"run\.trr: expected a name that ends in one of \.dcd"):
        next(read_frames(path.with_suffix(".trr"), ATOMS))
    path.unlink()
    with pytest.raises(FileNotFoundError, match=path.name):
        next(read_frames(path, ATOMS))
