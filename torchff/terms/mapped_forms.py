"""The built-in bonded forms, as functions of parameters that are passed in."""

from typing import NamedTuple

import torch
from torch import Tensor

from .restraints import springs


class Form(NamedTuple):
    """`parameters` and `constants` have the names and the order that the built-in term has."""

    width: int
    parameters: tuple[str, ...]
    # The parameters that scale the energy, by their places among the operator's arguments.
    scales: dict[str, int]
    constants: tuple[str, ...] = ()


_POWERS = tuple(f"c{n}" for n in range(6))

FORMS = {
    "harmonic_bond": Form(2, ("b0", "k"), {"k": 3}),
    "morse_bond": Form(2, ("b0", "k", "d"), {"k": 3, "d": 4}),
    "amoeba_bond": Form(2, ("b0", "k"), {"k": 3}, ("cubic", "quartic")),
    "pairs": Form(
        2,
        ("sigma", "epsilon", "charge_products"),
        {"epsilon": 4, "charge_products": 5},
        ("coulomb_constant",),
    ),
    "harmonic_angle": Form(3, ("theta0", "k"), {"k": 3}),
    "cosine_angle": Form(3, ("theta0", "k"), {"k": 3}),
    "amoeba_angle": Form(3, ("theta0", "k"), {"k": 3}, ("cubic", "quartic", "pentic", "sextic")),
    "periodic_torsion": Form(4, ("k", "phase"), {"k": 2}),
    "harmonic_torsion": Form(4, ("psi0", "k"), {"k": 3}),
    "unwrapped_torsion": Form(4, ("psi0", "k"), {"k": 3}),
    "rb_torsion": Form(4, _POWERS, {name: place for place, name in enumerate(_POWERS, 2)}),
    "restraint": Form(1, ("x0", "y0", "z0", "k"), {"k": 5}),
}


def call_form(
    form: str, wanted: int, coords: Tensor, atoms: Tensor, p: list[Tensor], c: list[float],
    periodicity: Tensor | None, box: Tensor | None, offsets: Tensor | None,
) -> list[Tensor]:  # fmt: skip
    """The energy and the `wanted` gradients, for the parameters `p` and the constants `c`."""
    if form == "harmonic_bond":
        return torch.ops.torchff.compute_harmonic_bond_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], box, offsets
        )
    if form == "morse_bond":
        return torch.ops.torchff.compute_morse_bond_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], p[2], box, offsets
        )
    if form == "amoeba_bond":
        return torch.ops.torchff.compute_amoeba_bond_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], c[0], c[1], box, offsets
        )
    if form == "pairs":
        return torch.ops.torchff.compute_nonbonded_exception_energy_and_gradients(
            wanted, coords, atoms, box, p[0], p[1], p[2], c[0], offsets
        )
    if form == "harmonic_angle":
        return torch.ops.torchff.compute_harmonic_angle_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], box, offsets
        )
    if form == "cosine_angle":
        return torch.ops.torchff.compute_cosine_angle_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], box, offsets
        )
    if form == "amoeba_angle":
        return torch.ops.torchff.compute_amoeba_angle_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], c[0], c[1], c[2], c[3], box, offsets
        )
    if form == "periodic_torsion":
        assert periodicity is not None
        return torch.ops.torchff.compute_periodic_torsion_energy_and_gradients(
            wanted, coords, atoms, p[0], periodicity, p[1], box, offsets
        )
    if form == "harmonic_torsion" or form == "unwrapped_torsion":
        return torch.ops.torchff.compute_harmonic_torsion_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], box, form == "harmonic_torsion", offsets
        )
    if form == "rb_torsion":
        return torch.ops.torchff.compute_rb_torsion_energy_and_gradients(
            wanted, coords, atoms, p[0], p[1], p[2], p[3], p[4], p[5], box, offsets
        )
    # A restraint has no operator. Its gradient is for either the coordinates or k.
    displacements = coords.index_select(-2, atoms[:, 0]) - torch.stack(p[:3], -1)
    results = springs(coords, atoms[:, 0], displacements, p[3], wanted == 1, offsets)
    return results if wanted <= 1 else [results[0], 0.5 * displacements.square().sum(-1)]
