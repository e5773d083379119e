"""Files as people save them load like clean ones, and broken files are refused by name."""

import codecs
import gzip
import re

import pytest
import torch
from sample_files import edit

import torchff

# The files of each system, and its force field.
SYSTEMS = [
    (["pdb"], ["xml"]),
    (["cif"], ["xml"]),
    (["prmtop", "inpcrd"], []),
    (["psf", "crd"], ["rtf", "prm", "str"]),
    (["psf", "res"], ["rtf", "prm"]),
    (["top", "gro"], []),
    (["system", "state"], []),
]
KINDS = list(dict.fromkeys(kind for paths, others in SYSTEMS for kind in paths + others))

# The new content, and the new suffix.
SAVED_AS = {
    "crlf": (lambda content: content.replace(b"\n", b"\r\n"), str),
    "cr": (lambda content: content.replace(b"\n", b"\r"), str),
    "bom": (lambda content: codecs.BOM_UTF8 + content, str),
    "utf-16": (lambda content: content.decode().encode("utf-16"), str),
    "no-final-newline": (bytes.rstrip, str),
    "upper-case": (bytes, str.upper),
    "gzip": (gzip.compress, "{}.gz".format),
    "all": (
        lambda content: gzip.compress(codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n")),
        lambda suffix: f"{suffix}.gz".upper(),
    ),
}


@pytest.fixture
def samples_by_kind(pdb, cif, xml, prmtop, inpcrd, charmm, gromacs, serialized):
    first = {"pdb": pdb, "cif": cif, "xml": xml, "prmtop": prmtop, "inpcrd": inpcrd}
    return first | vars(charmm) | vars(gromacs) | vars(serialized)


@pytest.fixture
def load_with(samples_by_kind):
    """Loads the sample system with `path` in place of its file of that kind."""

    def load(kind, path):
        paths = {**samples_by_kind, kind: path}
        named, forcefield = next(each for each in SYSTEMS if kind in each[0] + each[1])
        return torchff.load(*map(paths.get, named), forcefield=list(map(paths.get, forcefield)))

    return load


def energy(loaded):
    return loaded.model(loaded.coords, loaded.box).item()


@pytest.mark.parametrize(("named", "forcefield"), SYSTEMS, ids="+".join)
def test_ways_to_save_the_files(samples_by_kind, named, forcefield):
    def energy_of(paths):
        given = map(paths.get, named)
        return energy(torchff.load(*given, forcefield=list(map(paths.get, forcefield))))

    clean = {kind: samples_by_kind[kind] for kind in named + forcefield}
    want = energy_of(clean)
    for name, (change, rename) in SAVED_AS.items():
        paths = {k: path.with_name(f"{name}-{k}{rename(path.suffix)}") for k, path in clean.items()}
        for kind, path in paths.items():
            path.write_bytes(change(clean[kind].read_bytes()))
        assert energy_of(paths) == want, name


def test_a_remark_in_latin_1(pdb, xml):
    want = torchff.load(pdb, forcefield=xml).coords
    pdb.write_bytes("REMARK 1.8 Å\n".encode("latin-1") + pdb.read_bytes())
    assert torch.equal(torchff.load(pdb, forcefield=xml).coords, want)


@pytest.mark.parametrize("kind", KINDS)
def test_unreadable_files(samples_by_kind, load_with, kind):
    path = samples_by_kind[kind]
    whole = path.read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (bytes(range(256)), "binary"),
        (b"<html>Not found</html>\n", "expected"),
        (gzip.compress(whole)[:-20], "gzip data is truncated"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{path.name}: .*{cause}"):
            load_with(kind, path)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=f"{path.name}: no such file"):
        load_with(kind, path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_never_gives_a_partial_system(samples_by_kind, load_with, kind):
    path = samples_by_kind[kind]
    whole = path.read_bytes().rstrip()
    line_ends = [match.end() for match in re.finditer(b"\n", whole)]
    cuts = {*line_ends[::3], *line_ends[-3:], *range(20, len(whole) - 16, 131), len(whole) - 2}
    if kind == "prmtop":  # its last section is not needed
        cuts = {cut for cut in cuts if cut < whole.index(b"%FLAG RADII") - 16}
    if kind == "cif":  # the format has no end mark, and one molecule is a valid file too
        cuts -= {end for end in line_ends if b" HO " in whole[end - 100 : end]} | {len(whole) - 2}
    if kind == "str":  # nor has a stream file, so only a cut inside a section shows
        cuts = {cut for cut in cuts if whole.index(b"read") + 4 <= cut < whole.index(b"END") + 3}
    if kind == "crd":  # its last column is not needed
        cuts.remove(len(whole) - 2)
    if kind == "top":
        cuts = {*sorted(cuts)[::4], *sorted(cuts)[-4:]}
    for cut in cuts:
        path.write_bytes(whole[:cut])
        with pytest.raises(ValueError, match=path.name):
            load_with(kind, path)


def test_a_prmtop_cut_in_an_unused_section(prmtop, inpcrd):
    prmtop.write_bytes(prmtop.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"truncated: the section RADII has \d+ values, not 27"):
        torchff.load(prmtop, inpcrd)


def test_a_prmtop_with_shifted_columns(prmtop, inpcrd):
    edit(prmtop, "C1  H11", "CARBON  H11")
    with pytest.raises(ValueError, match="the section ATOM_NAME has 28 values, not 27"):
        torchff.load(prmtop, inpcrd)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("HETATM    3", " HETATM    3", "line 5 is truncated, or its columns are shifted"),
        ("HETATM   10", "END\nHETATM   10", "line 13 holds an atom after END"),
        ("EOH A   2", "EOH A   1", "only 18 of 27 atoms are distinct"),
        ("   1.170", "     nan", "must be finite, .* for atom 0"),
        ("   1.170", "   1,170", "not a valid PDB file: .*1,170"),
        ("CRYST1   25.000", "CRYST1      nan", "not a valid PDB file|must have a volume"),
    ],
)
@pytest.mark.filterwarnings("ignore:WARNING")
def test_malformed_pdb(pdb, xml, old, new, message):
    edit(pdb, old, new, count=-1)
    with pytest.raises(ValueError, match=f"ethanol.pdb: .*({message})"):
        torchff.load(pdb, forcefield=xml)


def test_a_residue_with_no_template(pdb):
    with pytest.raises(ValueError, match="pdb: no template for EOH 1 of chain A in tip3p"):
        torchff.load(pdb, forcefield="tip3p.xml")


def test_a_bond_with_no_parameters_gives_a_warning(pdb, xml):
    edit(xml, '<Bond type1="OH" type2="HO" length="0.096" k="460000"/>', "")
    with pytest.warns(UserWarning, match=r"3 bonds have no parameters.*atom 8 \(HO in EOH 1"):
        torchff.load(pdb, forcefield=xml)


def test_files_that_do_not_belong_together(pdb, xml, prmtop, inpcrd, tmp_path):
    fewer = tmp_path / "fewer.rst7"
    lines = inpcrd.read_text().splitlines(keepends=True)
    fewer.write_text("".join([lines[0], "    26\n", *lines[2:15], lines[-1]]))
    for paths, forcefield, message in [
        ([prmtop, fewer], (), r"fewer\.rst7: expected the 27 atoms of .*ethanol\.prmtop, got 26"),
        ([prmtop], (), "a prmtop with an inpcrd or rst7, got .*ethanol.prmtop"),
        ([pdb, pdb], xml, "expected one PDB"),
        ([], xml, "got no file"),
        ([pdb], (), "ethanol.pdb: a structure needs a forcefield"),
        ([prmtop, inpcrd], xml, "takes no forcefield"),
        (["water.mol2"], xml, r"water\.mol2: expected a name that ends in one of \.pdb"),
    ]:
        with pytest.raises(ValueError, match=message):
            torchff.load(*paths, forcefield=forcefield)


def test_includes_are_found_beside_their_file_and_read_once(pdb, xml, tmp_path):
    (tmp_path / "nested").mkdir()
    (tmp_path / "nested" / "inner.xml.gz").write_bytes(gzip.compress(xml.read_bytes()))
    outer = tmp_path / "nested" / "outer.xml"
    includes = "".join(f'<Include file="{name}"/>' for name in ["inner.xml.gz", "outer.xml"] * 2)
    outer.write_text(f"<ForceField>{includes}</ForceField>")
    assert energy(torchff.load(pdb, forcefield=outer)) == energy(torchff.load(pdb, forcefield=xml))


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize(
    "element",
    [
        "<Script>{code}</Script>",
        "<InitializationScript>{code}</InitializationScript>",
        '<NonbondedForce coulomb14scale="0.8" lj14scale="0.5" useDispersionCorrection="{code}"/>',
        '<LennardJonesForce lj14scale="0.5" useDispersionCorrection="{code}"/>',
    ],
)
def test_a_users_file_runs_no_code(pdb, xml, tmp_path, element, included):
    trace = tmp_path / "trace"
    code = f"open('{trace.as_posix()}', 'w').close()"
    edit(xml, "</ForceField>", element.format(code=code) + "</ForceField>")
    outer = tmp_path / "outer.xml"
    outer.write_text('<ForceField><Include file="ethanol.xml"/></ForceField>')
    with pytest.raises(ValueError, match=r"ethanol\.xml: .*(does not run|True or False)"):
        torchff.load(pdb, forcefield=outer if included else xml)
    assert not trace.exists()


def test_a_misspelt_force_is_not_skipped(pdb, xml):
    edit(xml, "HarmonicAngleForce", "HarmonicAnglesForce", count=2)
    with pytest.raises(ValueError, match=r"ethanol\.xml: <HarmonicAnglesForce> is not a force"):
        torchff.load(pdb, forcefield=xml)
