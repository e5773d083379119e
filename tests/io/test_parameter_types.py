import re
from xml.etree import ElementTree

import pytest
import sample_files as samples
import torch
from openmm import app
from sample_files import nonbonded_force, openmm_answer

import torchff

# The attribute in the XML file behind each parameter.
ATTRIBUTES = {"b0": "length", "theta0": "angle", "charges": "charge"}


def named_values(model):
    """Yields the parameter, its name, a type's name, and the rows of that type."""
    for term in model.terms.values():
        for name, parameter in term.named_parameters():
            if not name.startswith("exception_"):
                types = term.types[name]
                assert types.index.shape == parameter.shape
                for number, type_name in enumerate(types.names):
                    yield parameter, name, type_name, types.index == number


def find_entry(root, type_name, parameter):
    """The element and attribute that a name stands for, as a fit would write it back."""
    tag, *words = type_name.split()
    attribute = ATTRIBUTES.get(parameter, parameter)
    if tag == "Residue":
        return root.find(f".//Residue[@name='{words[0]}']/Atom[@name='{words[1]}']"), attribute
    if words[-1].startswith("term="):
        attribute += words.pop().removeprefix("term=")

    def spelled(element):
        sides = [(key.rstrip("1234"), value) for key, value in sorted_sides(element)]
        return [f"{key}={value}" if value else "*" for key, value in sides]

    def sorted_sides(element):
        sides = [item for item in element.items() if re.fullmatch(r"(type|class)\d?", item[0])]
        return sorted(sides, key=lambda item: item[0][-1])

    return next(each for each in root.findall(f"*/{tag}") if spelled(each) == words), attribute


def test_names_in_a_small_force_field(pdb, xml):
    terms = torchff.load(pdb, forcefield=xml).model.terms
    assert set(terms["torsion"].types["k"].names) == {
        "Proper * class=carbon class=carbon * term=1",
        "Proper * class=carbon class=oxygen * term=1",
        "Proper type=CT type=CT type=OH type=HO term=1",
        "Proper type=CT type=CT type=OH type=HO term=3",
        "Improper type=CT type=CT type=HC type=OH term=1",
    }
    assert terms["nonbonded"].types["sigma"].names[:2] == ("Atom class=carbon", "Atom type=HC")
    assert terms["nonbonded"].types["charges"].names[:2] == ("Residue EOH C1", "Residue EOH H11")


@pytest.mark.parametrize("names", [samples.AMBER14, ["amber99sb.xml", "tip3p.xml"]])
def test_each_name_leads_to_its_value_in_the_files(villin, names):
    root = ElementTree.Element("ForceField")
    for name in names:
        root.extend(ElementTree.parse(samples.PACKAGED / name).getroot())
    model = torchff.load(villin, forcefield=names, dtype=torch.float64).model
    for parameter, name, type_name, rows in named_values(model):
        element, attribute = find_entry(root, type_name, name)
        assert parameter[rows].unique().tolist() == [float(element.get(attribute))], type_name


def test_gradients_by_type_match_finite_differences_of_openmm(pdb, xml):
    """OpenMM rebuilds the 1-4 pairs from the edited file, so the gradients must include them."""
    model, coords, box, topology = torchff.load(
        pdb, forcefield=xml, nonbonded="cutoff-periodic", switch_distance=0.6, dtype=torch.float64
    )
    model(coords, box).backward()
    tree = ElementTree.parse(xml)

    def openmm_energy(element, attribute, value):
        element.set(attribute, repr(value))
        tree.write(xml)
        system = app.ForceField(str(xml)).createSystem(
            topology, nonbondedMethod=app.CutoffPeriodic, switchDistance=0.6
        )
        return sum(openmm_answer(system, coords)[0].values())

    for parameter, name, type_name, rows in named_values(model):
        element, attribute = find_entry(tree.getroot(), type_name, name)
        value = float(element.get(attribute))
        if name == "epsilon" and value == 0:  # a square root has no slope there
            continue
        step = 1e-4 * (abs(value) or 1)
        low, high = (openmm_energy(element, attribute, value + sign * step) for sign in (-1, 1))
        element.set(attribute, repr(value))
        slope = (high - low) / (2 * step)
        gradient = parameter.grad[rows].sum().item()
        assert gradient == pytest.approx(slope, rel=1e-4, abs=1e-7), (name, type_name)


def test_a_charges_gradient_under_pme_includes_its_one_four_pairs(tmp_path):
    def build(charge_scale):
        xml = samples.write_ethanol_xml(tmp_path / "scaled.xml", charge_scale)
        topology = samples.ethanol_topology(samples.TRICLINIC)
        system = app.ForceField(str(xml)).createSystem(topology, nonbondedMethod=app.PME)
        nonbonded_force(system).setPMEParameters(2.9, 20, 20, 20)
        return system

    coords = samples.ethanol_coords()
    model = torchff.from_openmm(build(1.0), dtype=torch.float64)
    model(torch.tensor(coords), torch.tensor(samples.TRICLINIC)).backward()
    charges = model.terms["nonbonded"].charges
    low, high = (openmm_answer(build(scale), coords)[0]["nonbonded"] for scale in (0.9, 1.1))
    assert (charges.grad @ charges).item() == pytest.approx((high - low) / 0.2, rel=1e-6)


def test_a_charge_from_a_patch(pdb, xml):
    text = re.sub(r'   <Atom name="HO".*\n|   <Bond from="7" to="8"/>\n', "", xml.read_text())
    patch = """<Patches><Patch name="PROTON">
      <AddAtom name="HO" type="HO" charge="0.4"/><ChangeAtom name="O" type="OH" charge="-0.66"/>
      <AddBond atomName1="O" atomName2="HO"/><ApplyToResidue name="EOH"/>
    </Patch></Patches>"""
    xml.write_text(text.replace("</Residues>", "</Residues>" + patch))
    names = torchff.load(pdb, forcefield=xml).model.terms["nonbonded"].types["charges"].names
    assert names[-3:] == ("Residue EOH H22", "Patch PROTON O", "Patch PROTON HO")


OTHER_FORCES = """
 <AmoebaUreyBradleyForce><UreyBradley type1="HC" type2="CT" type3="HC" d="0.18" k="2000"/>
 </AmoebaUreyBradleyForce>
 <CustomBondForce energy="50*(r-0.1)^2"><Bond type1="CT" type2="OH"/></CustomBondForce>
 <CMAPTorsionForce><Map>0 1 2 3 4 5 6 7 8</Map>
  <Torsion type1="HC" type2="CT" type3="CT" type4="OH" type5="HO" map="0"/></CMAPTorsionForce>
 <LennardJonesForce lj14scale="1"><Atom class="" sigma="0.2" epsilon="0.1"/>
  <NBFixPair type1="OH" type2="HC" sigma="0.25" epsilon="0.3"/></LennardJonesForce>
</ForceField>"""


def test_other_forces_take_no_names_that_are_not_theirs(pdb, xml):
    text = re.sub(r'epsilon="[\d.]+"', 'epsilon="0"', xml.read_text())
    xml.write_text(text.replace("</ForceField>", OTHER_FORCES))
    terms = torchff.load(pdb, forcefield=xml, implicit_solvent="obc1").model.terms
    named = {name: set(term.types) for name, term in terms.items() if term.types}
    assert named == {
        "bond": {"b0", "k"},
        "angle": {"theta0", "k"},
        "torsion": {"phase", "k"},
        "nonbonded": {"charges"},
    }
    assert terms.keys() >= {"bond_2", "cmap", "solvent"}
    bond = terms["bond"]
    rows = bond.types["b0"].index == bond.types["b0"].names.index("Other type=HC type=HC")
    assert bond.b0[rows].tolist() == pytest.approx([0.18] * 4 * samples.MOLECULES)


def test_amber_types(prmtop, inpcrd):
    model = torchff.load(prmtop, inpcrd).model
    for parameter, _, type_name, rows in named_values(model):
        assert len(parameter[rows].unique()) == 1, type_name
    terms = model.terms
    bonds = {"Bond CT CT", "Bond CT HC", "Bond CT OH", "Bond HO OH"}
    assert set(terms["bond"].types["b0"].names) == bonds
    assert {
        "Proper HC CT CT HC periodicity=3",
        "Proper HC CT CT HC periodicity=3 #2",
        "Improper CT HC CT OH periodicity=3",
    } < set(terms["torsion"].types["phase"].names)
    assert terms["nonbonded"].types["epsilon"].names == ("Atom CT", "Atom HC", "Atom OH", "Atom HO")
    assert terms["nonbonded"].types["charges"].names[4] == "Residue EOH C2"
