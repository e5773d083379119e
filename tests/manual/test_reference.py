"""The pages for look-up leave nothing out."""

import importlib
import pkgutil
import re

import pytest
import sample_terms
from manual.pages import DOCS, ROOT, table_rows

import torchff

NOT_FOR_IMPORT = {"cli", "expressions"}
PACKAGES = [
    f"torchff.{found.name}"
    for found in pkgutil.iter_modules(torchff.__path__)
    if found.ispkg and found.name not in NOT_FOR_IMPORT
]


def named(cell):
    return set(re.findall(r"`(\w+)`", cell))


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """The full names that have a heading in the built site."""
    pytest.importorskip("mkdocstrings")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    site = tmp_path_factory.mktemp("site")
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(site)))
    text = "".join(page.read_text(encoding="utf-8") for page in site.glob("api/*/index.html"))
    return set(re.findall(r'<h\d id="(torchff\.[\w.]+)"', text))


def public_names(package):
    """Those of its `__all__`, or else those that its public modules define."""
    module = importlib.import_module(package)
    if hasattr(module, "__all__"):
        return {f"{package}.{name}" for name in module.__all__}
    return {  # from the source, since these modules import optional packages
        f"{package}.{path.stem}.{name}"
        for path in (ROOT / package.replace(".", "/")).glob("[a-z]*.py")
        for name in re.findall(r"^(?:def|class) ([^\W_]\w*)", path.read_text("utf-8"), re.MULTILINE)
    }


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_has_every_name_of_a_subpackage(package, rendered):
    names = public_names(package)
    assert names and not names - rendered


def test_the_api_has_every_name_of_torchff(rendered):
    places = {"torchff.{}", *(f"torchff.{each}.{{}}" for each in ("terms", "io", "md", "ops"))}
    names = {name for name in torchff.__all__ if f"torchff.{name}" not in PACKAGES}
    assert not {name for name in names if rendered.isdisjoint(p.format(name) for p in places)}


@pytest.fixture(scope="module")
def term_rows():
    return {name: row for row in table_rows(DOCS / "terms.md") for name in named(row[0])}


def test_every_term_has_a_formula(term_rows):
    members = {name: getattr(torchff.terms, name) for name in torchff.terms.__all__}
    classes = {name: each for name, each in members.items() if isinstance(each, type)}
    assert set(term_rows) == {name for name in classes if issubclass(classes[name], torchff.Term)}
    assert all(map(all, term_rows.values()))


def test_every_parameter_has_a_unit(term_rows):
    with_units = {name: named(row[-1]) for name, row in term_rows.items() if len(row) > 2}
    with_units["OffsetNonbonded"] |= with_units["Nonbonded"]
    cmm = [row for row in table_rows(DOCS / "cmm.md") if len(row) == 4 and row[2]]
    with_units["CMMWater"] = set().union(*(named(row[0]) for row in cmm))

    checked = set()
    for kind, arguments in sample_terms.sample_arguments().values():
        if (name := kind.__name__) in with_units:
            parameters = {full.split(".")[0] for full, _ in kind(**arguments).named_parameters()}
            assert parameters <= with_units[name], name
            checked.add(name)
    assert checked == set(with_units)


def test_the_breakpoints_of_the_note_exist():
    note = (DOCS / "dispatcher.md").read_text(encoding="utf-8")
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "csrc").rglob("*.[hc]*")}
    for name in re.findall(r"^r?break (?:torchff::)?([A-Z][\w:]+)", note, re.MULTILINE):
        assert any(name in text for text in sources.values()), name
    file, line = re.search(r"^break (\S+):(\d+)$", note, re.MULTILINE).groups()
    assert f"{line}\t{sources[file].splitlines()[int(line) - 1]}\n" in note
