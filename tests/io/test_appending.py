import errno
from contextlib import closing

import pytest
from full_disk import size_limit

from torchff.io.jobs.appending import GrowingFile


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records"


@pytest.fixture
def mark(path):
    """Taken after two records of three."""
    with closing(GrowingFile(path)) as file:
        file.append(b"one.", b"[1]")
        file.append(b"two.", b"[2]")
        mark = file.mark()
        file.append(b"three.", b"[3]")
    assert path.read_bytes() == b"[3]one.two.three."
    return mark


def test_only_rewinding_goes_back_to_a_mark(path, mark):
    with closing(GrowingFile(path, mark)) as file:
        assert path.read_bytes() == b"[3]one.two.three."
        file.rewind()
        assert path.read_bytes() == b"[2]one.two."
        assert file.mark() == mark


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"[2]one.tw", "has 9 of the 11 bytes"), (b"[3]one.TWO.three.", "has been changed")],
)
def test_another_file_is_refused_and_kept(path, mark, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        GrowingFile(path, mark)
    assert path.read_bytes() == content


def test_a_full_disk_leaves_no_part_of_a_record(path):
    with closing(GrowingFile(path)) as file:
        file.append(b"one.", b"[1]")
        with pytest.raises(OSError, match="records") as raised, size_limit(9):
            file.append(b"two.", b"[2]")
        assert (raised.value.errno, path.read_bytes()) == (errno.EFBIG, b"[1]one.")
        file.append(b"two.", b"[2]")
    assert path.read_bytes() == b"[2]one.two."
