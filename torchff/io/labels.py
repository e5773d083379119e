"""Names the atoms and residues of an OpenMM topology in messages."""

from __future__ import annotations

from typing import Any


def describe_residue(residue: Any) -> str:
    chain = residue.chain.id.strip()
    name = f"{residue.name} {residue.id}{residue.insertionCode.strip()}"
    return f"{name} of chain {chain}" if chain else name


def describe_atom(atom: Any) -> str:
    return f"atom {atom.index} ({atom.name} in {describe_residue(atom.residue)})"
