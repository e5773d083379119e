import pytest
import sample_files as samples
import torch

from torchff.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with one system in it in both formats."""
    samples.write_ethanol(tmp_path / "ethanol.pdb", samples.TRICLINIC)
    samples.write_ethanol_xml(tmp_path / "ethanol.xml")
    samples.write_prmtop(tmp_path / "ethanol.prmtop")
    samples.write_inpcrd(tmp_path / "ethanol.rst7")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def succeed(folder, capfd):
    """Runs a command line, and returns what it printed."""
    threads = torch.get_num_threads()

    def run(line):
        status = main(line.split())
        printed, complaints = capfd.readouterr()
        assert (status, complaints) == (0, "")
        return printed

    yield run
    torch.set_num_threads(threads)


@pytest.fixture
def fail(folder, capfd):
    """Runs a command line that must fail and leave all files alone, and returns its one line."""

    def is_kept(path):
        return path.is_file() and path.name != ".lock"

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if is_kept(path)}

    def run(line):
        before = contents()
        assert main(line.split()) != 0
        printed, complaints = capfd.readouterr()
        assert (printed, complaints.count("\n")) == ("", 1)
        assert complaints.startswith("torchff: error: ")
        assert contents() == before
        return complaints

    return run
