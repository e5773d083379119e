import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import torch
from sample_files import TRICLINIC, assert_like_openmm, edit

import torchff


def load(*paths, **options):
    return torchff.load(*paths, dtype=torch.float64, **options)


def save(path, system):
    path.write_text(mm.XmlSerializer.serialize(system))


def test_each_kind_of_coordinates(serialized, ethanol_system, pdb, cif, gromacs, tmp_path):
    dcd = samples.write_trajectory(
        tmp_path / "a.dcd", [samples.ethanol_coords()], [1.1 * TRICLINIC]
    )
    for paths, scale, residue in [
        ([pdb], 1, "EOH"),
        ([cif], 1, "EOH"),
        ([gromacs.gro], 1, "EOH"),
        ([serialized.state], 1, "MOL"),
        ([dcd], 1.1, "MOL"),
        ([dcd, pdb], 1.1, "EOH"),
    ]:
        loaded = load(*paths, serialized.system)
        np.testing.assert_allclose(loaded.coords, samples.ethanol_coords(), atol=1e-6)
        np.testing.assert_allclose(loaded.box, scale * TRICLINIC, atol=1e-3)
        ethanol_system.setDefaultPeriodicBoxVectors(*loaded.box.tolist())
        assert_like_openmm(loaded, ethanol_system)
        assert [each.name for each in loaded.topology.residues()] == [residue] * 3
        assert "".join(atom.element.symbol for atom in loaded.topology.atoms()) == "CHHHCHHOH" * 3


def test_the_systems_own_box_counts_if_it_was_set(serialized, ethanol_system, tmp_path):
    bare = samples.write_ethanol(tmp_path / "bare.pdb")
    np.testing.assert_allclose(load(serialized.system, bare).box, TRICLINIC)
    ethanol_system.setDefaultPeriodicBoxVectors(*2 * np.eye(3))
    save(serialized.system, ethanol_system)
    with pytest.raises(ValueError, match="System is periodic, and these files hold no box"):
        load(serialized.system, bare)
    np.testing.assert_allclose(load(serialized.system, bare, box=3).box, 3 * np.eye(3))


def test_forces_that_span_the_box_and_the_parameters_of_a_state(serialized, ethanol_system):
    samples.nonbonded_force(ethanol_system).setCutoffDistance(0.5)
    ethanol_system.setDefaultPeriodicBoxVectors(*1.2 * np.eye(3))
    pull = mm.CustomBondForce("strength*r^3;\n unused=1")
    pull.addGlobalParameter("strength", 1.0)
    pull.addBond(0, 18)  # 0.9 nm apart along x
    ethanol_system.addForce(pull)
    save(serialized.system, ethanol_system)
    samples.write_state(serialized.state, ethanol_system, strength=50.0)
    pull.setGlobalParameterDefaultValue(0, 50.0)
    assert_like_openmm(load(serialized.system, serialized.state), ethanol_system)


def test_a_state_leaves_the_dispersion_correction_at_the_defaults(serialized, ethanol_system):
    force = samples.nonbonded_force(ethanol_system)
    force.addGlobalParameter("lam", 0.0)
    force.addParticleParameterOffset("lam", 0, 0, 0, 50)
    force.setPMEParameters(3, 24, 24, 24)
    save(serialized.system, ethanol_system)
    samples.write_state(serialized.state, ethanol_system, lam=1.0)
    model, coords, box, _ = load(serialized.system, serialized.state)
    platform = mm.Platform.getPlatform("Reference")
    context = mm.Context(ethanol_system, mm.VerletIntegrator(1), platform)
    context.setState(mm.XmlSerializer.deserialize(serialized.state.read_text()))
    expected = context.getState(energy=True).getPotentialEnergy()._value
    assert model.global_parameters()["lam"] == 1
    assert model(coords, box).item() == pytest.approx(expected, abs=1e-5)
    edit(serialized.state, 'lam="1"', 'lam="nan"')
    with pytest.raises(ValueError, match=r"state\.xml: .*lam must be finite"):
        load(serialized.system, serialized.state)


@pytest.mark.parametrize(
    "options",
    [
        {"cutoff": 1.0},
        {"nonbonded": "pme"},
        {"constraints": "h-bonds"},
        {"rigid_water": False},
        {"implicit_solvent": "gbn2"},
    ],
)
def test_options_that_the_system_has_fixed(serialized, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} cannot be given"):
        load(serialized.system, serialized.state, **options)


def test_files_in_the_wrong_place(serialized, pdb, xml):
    for paths, forcefield, message in [
        ([xml, pdb], (), "ethanol.xml: this is a force field, .* give it as the forcefield"),
        ([pdb], serialized.system, "system.xml: .* name it beside the coordinates"),
        ([serialized.system, pdb], xml, "takes no forcefield"),
        ([serialized.system], (), "expected a serialised System with a PDB"),
        ([serialized.state, pdb], (), r"got .*state\.xml \(State\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(*paths, forcefield=forcefield)


def test_atoms_in_another_order(serialized, pdb):
    edit(pdb, " C2  EOH", " H2  EOH")
    with pytest.raises(ValueError, match=r"atom 4 \(H2 in EOH 1\) has a mass of 12"):
        load(serialized.system, pdb)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="System"', 'type="State"', "got the type 'State'"),
        ('type="HarmonicBondForce"', 'type="System"', "does not support System"),
        ('mass="12.01"', 'mass="12,01"', "misread mass='12,01' in System/Particles/Particle"),
        ('mass="12.01"', 'mass="nan"', "misread mass='nan'"),
        ('mass="12.01"', "", "not a valid serialised System: .*mass"),
        ('p1="0"', 'p1="zero"', "misread p1='zero' in System/Forces/Harmonic"),
        ('p1="0"', 'p1="27"', "system.xml: .* atoms 0 to 26"),
        (
            'type="HarmonicBondForce"',
            'type="CustomCompoundBondForce" particles="200000"',
            "at most",
        ),
        ("<Bonds>", "<Bonds/><Bonds>", "would skip <Bonds>"),
        ('<Particle mass="12.01"/>', '<Particle mass="0"><NewSite/></Particle>', "skip <NewSite>"),
        ("<Bonds>", "<a>" * 5000 + "</a>" * 5000 + "<Bonds>", "nest at most"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_systems(serialized, old, new, message):
    edit(serialized.system, old, new)
    with pytest.raises(ValueError, match=message):
        load(serialized.system, serialized.state)


class LeavesATrace:
    """Unpickling one makes a file."""

    def __init__(self, path):
        self.path = path

    def __call__(self, state):
        raise NotImplementedError

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("place", ["force", "function", "root"])
def test_a_python_force_is_never_unpickled(serialized, ethanol_system, tmp_path, place):
    trace = tmp_path / "trace"
    force = mm.XmlSerializer.serialize(mm.PythonForce(LeavesATrace(trace))).partition("?>")[2]
    ethanol_system.addForce(mm.CustomNonbondedForce("0"))
    save(serialized.system, ethanol_system)
    if place == "force":
        edit(serialized.system, "<Forces>", f"<Forces>{force}")
    elif place == "function":
        edit(serialized.system, "<Functions/>", f"<Functions>{force}</Functions>")
    else:
        serialized.system.write_text(
            force.replace("<Force", "<System").replace("/Force", "/System")
        )
    with pytest.raises(ValueError, match=r"system\.xml: .*PythonForce"):
        load(serialized.system, serialized.state)
    assert not trace.exists()
