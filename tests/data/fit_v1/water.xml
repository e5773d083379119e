<ForceField>
<AtomTypes>
<Type name="OW" class="OW" element="O" mass="15.999"/>
<Type name="HW" class="HW" element="H" mass="1.008"/>
</AtomTypes>
<Residues>
<Residue name="HOH">
<Atom name="O" type="OW"/><Atom name="H1" type="HW"/><Atom name="H2" type="HW"/>
<Bond atomName1="O" atomName2="H1"/><Bond atomName1="O" atomName2="H2"/>
</Residue>
</Residues>
<HarmonicBondForce><Bond class1="OW" class2="HW" length="0.0957" k="460000"/></HarmonicBondForce>
<HarmonicAngleForce><Angle class1="HW" class2="OW" class3="HW" angle="1.824" k="630"/></HarmonicAngleForce>
<NonbondedForce coulomb14scale="0.833333" lj14scale="0.5">
<Atom type="OW" charge="-0.82" sigma="0.315" epsilon="0.64"/>
<Atom type="HW" charge="0.41" sigma="0.04" epsilon="0"/>
</NonbondedForce>
</ForceField>
