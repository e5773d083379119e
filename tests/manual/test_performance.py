"""`make benchmark` rewrites the performance page, and loses nothing. Nothing is timed here."""

import importlib
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from manual.pages import DOCS, ROOT, table_rows

TEXT = (DOCS / "performance.md").read_text(encoding="utf-8")
BENCHMARKS = ROOT / "benchmarks"
STEPS = {
    "System": "A | <b>",
    "Ensemble": "NVT",
    "Instructions": "Neon",
    "torchff": "2.00 ms",
    "ns/day": "86.4",
    "OpenMM": "16.0 ms",
    "Speed over OpenMM": "8.0x",
    "GROMACS": "4.00 ms",
    "Speed over GROMACS": "2.0x",
}


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    names = "page", "plot", "run", "section"
    yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    for name in [path.stem for path in BENCHMARKS.glob("*.py")]:
        if Path(getattr(sys.modules.get(name), "__file__", None) or "").parent == BENCHMARKS:
            del sys.modules[name]


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "performance.md").write_text(TEXT, encoding="utf-8")
    return tmp_path / "performance.md"


def test_every_section_has_a_script_and_a_place_in_the_form_that_is_written(bench):
    assert re.findall(r"<!-- figures: (\w+) -->", TEXT) == bench.run.SECTIONS
    for name in bench.run.SECTIONS:
        assert "\ndef measure(options" in (BENCHMARKS / f"{name}.py").read_text(encoding="utf-8")
        assert bench.page.with_figures(TEXT, name, bench.page.figures_of(TEXT, name)) == TEXT


def test_the_plot_is_that_of_the_tables(bench):
    assert bench.plot.draw(TEXT) == (DOCS / "speed.svg").read_text(encoding="utf-8")


def test_only_the_sections_that_succeed_change(bench, copy):
    def measure(name):
        if name == "forces":
            raise RuntimeError("no peer")
        if name == "dynamics":
            copy.write_text(TEXT + "Edited meanwhile.\n", encoding="utf-8")
        # The plot cannot be drawn from the first of these, and the second has no rows.
        table = {"force_fields": [{"Kind": "AMBER"}], "batches": [], "dynamics": [STEPS]}[name]
        return bench.section.Figures([table], "A new chip; GROMACS 1")

    sections = ["forces", "force_fields", "dynamics", "batches"]
    assert bench.run.regenerate(copy, sections, measure) == ["forces", "force_fields", "batches"]
    old, new = (
        re.fullmatch(r"(?s)(.*figures: dynamics -->)(.*?)(<!--.*)", text)
        for text in (TEXT, copy.read_text(encoding="utf-8"))
    )
    assert (new[1], new[3]) == (old[1], old[3] + "Edited meanwhile.\n")
    assert new[2].endswith("|\n\n*A new chip; GROMACS 1*\n\n") and new[2].count("\n|") == 3
    assert ["A &#124; &lt;b>", *list(STEPS.values())[1:]] in table_rows(copy)
    assert sorted(path.name for path in copy.parent.iterdir()) == ["performance.md", "speed.svg"]

    drawing = ElementTree.parse(copy.with_name("speed.svg")).getroot()
    ours, gromacs, openmm = [float(each.get("width")) for each in drawing.findall("{*}rect")][1:4]
    assert (ours / gromacs, ours / openmm) == (2, 8)
    assert {"A new chip", "GROMACS", "OpenMM", "torchff, Neon"} <= set(drawing.itertext())
    assert any("A | <b>" in each for each in drawing.itertext())


def test_an_interruption_keeps_what_was_measured(bench, copy):
    def measure(name):
        if name == "batches":
            raise KeyboardInterrupt
        return bench.section.Figures([[{"Threads": "1"}, {"Threads": "2", "S": "2x"}]], "A chip")

    with pytest.raises(KeyboardInterrupt):
        bench.run.regenerate(copy, ["threads", "batches"], measure)
    expected = "\n| Threads | S |\n|---|---|\n| 1 | |\n| 2 | 2x |\n\n*A chip*\n"
    assert expected in copy.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "damage", "message"),
    [
        (["force"], "", "got force"),
        (["--structure", "missing.pdb"], "", "got missing.pdb"),
        (["--label", "DHFR"], "", "needs --structure"),
        (["--gmx", "no-such-gmx"], "", "got no-such-gmx"),
        (["forces"], "<!-- end of figures -->", "must have one <!-- figures: forces -->"),
        ([], "<!-- figures: peak -->", "must have one <!-- figures: peak -->"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(
    bench, copy, capsys, monkeypatch, words, damage, message
):
    monkeypatch.delattr(bench.run, "regenerate")
    copy.write_text(TEXT.replace(damage, "", 1), encoding="utf-8")
    with pytest.raises(SystemExit):
        bench.run.main([*words, "--page", str(copy)])
    assert message in capsys.readouterr().err


def test_a_trial_does_not_reach_the_page_and_a_failure_is_an_error(bench, copy, monkeypatch):
    def in_new_process(_, name):
        return {"peak": bench.section.Figures([[{"Peak": "1"}]], "A chip")}[name]

    monkeypatch.setattr(bench.run, "PAGE", copy)
    monkeypatch.setattr(bench.run, "in_new_process", in_new_process)
    with pytest.raises(SystemExit, match=r"old figures: forces$"):
        bench.run.main(["--quick", "peak", "forces"])
    assert copy.read_text(encoding="utf-8") == TEXT
    bench.run.main(["peak"])
    assert "*A chip*" in copy.read_text(encoding="utf-8")


def test_figures_keep_their_leading_digits(bench):
    durations = [bench.section.duration(each) for each in (4.567e-5, 0.0099996, 0.4931, 1.5)]
    assert durations == ["45.7 µs", "10.0 ms", "493 ms", "1.50 s"]
    ratios = [bench.section.times(each) for each in (0.951, 1.104, 6.71, 161.2)]
    assert ratios == ["0.95x", "1.10x", "6.7x", "161x"]


def test_the_serial_fraction_is_the_one_in_amdahls_law(bench):
    pytest.importorskip("openmm")
    threads = importlib.import_module("threads")
    for count in threads.thread_counts(12)[1:]:
        assert threads.serial_fraction(1 / (0.07 + 0.93 / count), count) == pytest.approx(0.07)
    assert threads.thread_counts(12) == [1, 2, 4, 8, 12]
    assert threads.thread_counts(2) == [1, 2]
