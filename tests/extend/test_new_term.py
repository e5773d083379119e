"""`torchff new-term`. Only one kind is compiled here; the others' references are run."""

import runpy
import subprocess
import sys

import pytest
import torch
from examples.installing import install
from full_disk import size_limit

from torchff.cli import main, new_term
from torchff.extend.scaffold import STARTS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def test_the_package_installs_and_passes_its_own_tests(folder, tmp_path):
    assert main(["new-term", "quartic_bond", "--kind", "bond"]) == 0
    assert "2 passed" in install(folder / "quartic_bond", tmp_path).run_tests()


@pytest.mark.parametrize("kind", STARTS)
def test_each_kind_writes_the_files_that_it_reports(kind, folder, capsys):
    assert main(["new-term", "my_term", "--kind", kind]) == 0
    lines = capsys.readouterr().out.splitlines()
    reported = {folder / line.split()[1] for line in lines if line.startswith("wrote ")}
    assert reported == {path for path in folder.rglob("*") if path.is_file()}
    for path in folder.rglob("*.py"):
        compile(path.read_text("utf-8"), path, "exec")
    source, start = folder / "my_term/src/my_term", STARTS[kind]
    assert f'kind="{kind}"' in (source / "__init__.py").read_text("utf-8")
    geometry = [torch.rand((5, 3) if kind == "vectors" else 5) + 0.1 for _ in start.geometry]
    energy = runpy.run_path(source / "reference.py")["energy"](*geometry, **start.values)
    assert energy.shape == (5,) and energy.isfinite().all()


def test_the_command_offers_every_kind_and_pair_by_default(folder):
    assert tuple(STARTS) == new_term.KINDS
    assert main(["new-term", "my_term"]) == 0
    assert 'kind="pair"' in (folder / "my_term/src/my_term/__init__.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((name, "ASCII letters") for name in ("", "my-term", "2body", "a/b", "..", "a.b", "é")),
        *((name, "inner underscores") for name in ("_hidden", "term_", "term\n")),
        ("x" * 300, "more than 64 characters"),
        ("lambda", "keyword of Python"),
        ("double", "keyword of C++"),
        ("random", "standard library"),
        ("Random", "standard library"),
        ("numpy", "installed package"),
        ("NumPy", "installed package"),
        ("torchff_bond", "installed package"),
    ],
)
def test_bad_names(name, reason, folder, capsys):
    assert main(["new-term", name]) == 1
    assert reason in capsys.readouterr().err
    assert not any(folder.iterdir())


@pytest.mark.parametrize("there", ["file", "empty folder", "package", "broken link"])
def test_nothing_is_overwritten(there, folder, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    target = folder / "my_term"
    if there == "file":
        target.write_text("mine")
    elif there == "empty folder":
        target.mkdir()
    elif there == "package":
        assert main(["new-term", "my_term", "--kind", "angle"]) == 0
    else:
        target.symlink_to("nowhere")
    before = contents()
    assert main(["new-term", "my_term"]) == 1
    assert "my_term exists already" in capsys.readouterr().err
    assert contents() == before


def test_a_full_disk_leaves_no_part_of_a_package(folder, capsys):
    with size_limit(100):
        status = main(["new-term", "my_term"])
    assert status == 1 and "torchff: error" in capsys.readouterr().err
    assert not any(folder.iterdir())


def test_other_commands_do_not_load_the_kit():
    program = "import sys, torchff.cli; torchff.cli._parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "torchff.cli.new_term" in loaded
    assert not {"torchff.extend", "torchff.testing"} & set(loaded)
