"""A serialised OpenMM System, with coordinates from a structure, a State or a trajectory."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...masses import HEAVIEST_HYDROGEN
from .. import files
from ..boxes import openmm_vectors, standard_box
from ..coordinates import read_coordinates
from ..listings import Listing, are_hydrogens, check_count, out_of_order
from ..source import Source
from ..structures import read_mmcif, read_pdb
from ..tables import default_box, table
from ..topologies import listed_topology, molecule_labels
from .reader import read_state, read_system

_UNSET_BOX = 2 * np.eye(3)  # what a System has if it was never given one
_LIGHTEST_HEAVY_ATOM = 1.5  # in daltons, after hydrogens have taken their share


class SerializedSource(Source):
    """`structure` and `frames` are files with their formats. The second has no names of atoms."""

    takes_options = False

    def __init__(
        self, path: Path, structure: tuple[Path, str] | None, frames: tuple[Path, str] | None
    ) -> None:
        self.path, self.system = path, read_system(path)
        atoms = self.system.getNumParticles()
        masses = table(self.system, "getParticleMass", atoms, 1)[:, 0]
        if structure:
            listing = read_coordinates(*structure, path, atoms)
            self._check_order(structure[0], listing, masses)
            self.frame, self.topology = listing.frame, _topology(*structure, listing, masses)
        if frames and frames[1] == "State":
            self.frame, self.global_values = read_state(frames[0])
            check_count(frames[0], self.frame, path, atoms)
        elif frames:
            self.frame = read_coordinates(*frames, path, atoms).frame
        if not structure:
            with files.blame(path):
                self.topology = listed_topology(molecule_labels(self._links(), masses), masses)
        own_box = default_box(self.system)
        # A trajectory's box may have changed since the system was built.
        if self.frame.box is None and not frames and not np.array_equal(own_box, _UNSET_BOX):
            self.frame = self.frame._replace(box=own_box)

    def _check_order(self, path: Path, listing: Listing, masses: np.ndarray) -> None:
        named = are_hydrogens([each.atom for each in listing.labels])
        if named.any():
            # He, Hg and Ho are residues of their own.
            alone = np.array([each.atom.upper() == each.residue.upper() for each in listing.labels])
            is_light = (masses > 0) & (masses < _LIGHTEST_HEAVY_ATOM)
            lettered = np.array([each.atom[:1].isalpha() for each in listing.labels])
            wrong = np.where(named, (masses > HEAVIEST_HYDROGEN) & ~alone, is_light & lettered)
            if wrong.any():
                atom = int(np.argmax(wrong))
                conflict = f"has a mass of {masses[atom]:.4g} in {self.path}"
                raise out_of_order(path, listing.labels, atom, conflict)

    def _links(self) -> np.ndarray:
        system = self.system
        tables = [table(system, "getConstraintParameters", system.getNumConstraints(), 3)]
        for force in system.getForces():
            if type(force).__name__ == "HarmonicBondForce":
                tables.append(table(force, "getBondParameters", force.getNumBonds(), 4))
        sites = filter(system.isVirtualSite, range(system.getNumParticles()))
        parents = [(site, system.getVirtualSite(site).getParticle(0)) for site in sites]
        tables.append(np.array(parents).reshape(-1, 2))
        return np.concatenate([rows[:, :2] for rows in tables]).astype(np.int64)

    def create_system(self, **arguments: Any) -> Any:
        if self.system.usesPeriodicBoundaryConditions():
            if self.frame.box is None:
                raise ValueError("the System is periodic, and these files hold no box: give one")
            vectors = openmm_vectors(standard_box(self.frame.box))
            self.system.setDefaultPeriodicBoxVectors(*vectors)
        return self.system


def _topology(path: Path, file_format: str, listing: Listing, masses: np.ndarray) -> Any:
    """The System needs no bonds or distinct names, so a file without them will do."""
    if reader := {"PDB": read_pdb, "mmCIF": read_mmcif}.get(file_format):
        with suppress(ValueError):
            topology = reader(path)[0]
            if topology.getNumAtoms() == len(masses):
                return topology
    return listed_topology(listing.labels, masses)
