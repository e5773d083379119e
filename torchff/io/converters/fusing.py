"""Joins terms that one pass over the pairs can serve.

With NBFIX or another combining rule, OpenMM leaves the charges in its NonbondedForce and moves
Lennard-Jones to a custom force.
"""

from __future__ import annotations

from typing import cast

import torch

from ...terms import Exceptions, Nonbonded, ScaledPairs, Term


def fuse(terms: dict[str, Term]) -> tuple[dict[str, Term], dict[str, str]]:
    """The new terms, and for each name that is gone, that of the term which took it in."""
    fused, taken_in = dict(terms), {}
    # Not a subclass, whose parameter offsets could give it Lennard-Jones.
    plain = [name for name, term in terms.items() if type(term) is Nonbonded]
    guests = [name for name in plain if name.startswith("lennard_jones")]
    for host in (name for name in plain if name not in guests):
        for guest in (name for name in guests if name not in taken_in):
            pair = cast(Nonbonded, terms[host]), cast(Nonbonded, terms[guest])
            if _can_join(*pair):
                fused[host], taken_in[guest] = _joined(*pair), host
                del fused[guest]
                break
    return fused, taken_in


def _can_join(host: Nonbonded, guest: Nonbonded) -> bool:
    return (
        not host.epsilon.any()
        and not guest.charges.any()
        and len(guest.scaled_pairs) == len(guest.exception_pairs) == 0
        and all(each.direct_space and each.dispersion_pme is None for each in (host, guest))
        and (host.num_atoms, host.cutoff, host.periodic)
        == (guest.num_atoms, guest.cutoff, guest.periodic)
        and torch.equal(host.exclusions, guest.exclusions)
    )


def _joined(host: Nonbonded, guest: Nonbonded) -> Nonbonded:
    """The switch and the dispersion correction act on Lennard-Jones alone."""
    return Nonbonded(
        host.charges,
        guest.sigma,
        guest.epsilon,
        cutoff=None if host.cutoff == float("inf") else host.cutoff,
        electrostatics=host.electrostatics,
        atom_types=guest.atom_types,
        combining_rule=guest.combining_rule,
        switch_distance=guest.switch_distance,
        dispersion_correction=guest.dispersion_correction,
        exclusions=host.exclusions,
        # Whatever their scale, these had no Lennard-Jones in the host, and the guest excluded them.
        scaled_pairs=ScaledPairs(host.scaled_pairs, host.coulomb_scale, 0.0),
        exceptions=Exceptions(host.exception_pairs, *host._exception_values()),
        coulomb_constant=host.coulomb_constant,
        periodic=host.periodic,
        periodic_exceptions=host.periodic_exceptions,
    )
