"""Tells the user what is about to run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...md.kinds import leaves
from ...md.splitting import fast_names
from ..describing import describe_box, describe_method
from ..quantities import time_text
from .settings import Settings
from .state import Run

_MOST_KINDS_NAMED = 5


class Printer(NamedTuple):
    quiet: bool

    def __call__(self, *lines: str) -> None:
        if not self.quiet:
            print(*lines, sep="\n", flush=True)


def summary(run: Run) -> Iterator[str]:
    system, settings = run.system, run.settings
    box = None if run.simulation.box is None else run.simulation.box.tolist()
    yield f"system     {len(system.coords)} atoms ({_contents(run)}), {describe_box(box)}"
    parts = [describe_method(system), f"{len(system.model.constraint_pairs)} constraints"]
    if mass := run.system_options.get("hydrogen_mass"):
        parts.append(f"hydrogens of {mass:g} amu")
    if settings.restrain:
        parts.append(f"{settings.restrain} atoms held by {settings.restraint_k:g} kJ/mol/nm^2")
    yield f"model      {', '.join(parts)}, {run.system_options['precision']} precision"
    yield f"dynamics   {_ensemble(settings)}, seed {settings.seed}"
    if settings.inner_steps > 1:
        terms = leaves(system.model, system.model.virtual_sites)
        yield (
            f"inner      {settings.inner_steps} steps of"
            f" {time_text(settings.timestep / settings.inner_steps)} for"
            f" {', '.join(fast_names(terms, run.simulation.integrator))}"
        )
    yield (
        f"length     {settings.time_text(settings.time)} ({settings.time} steps of"
        f" {time_text(settings.timestep)}), a frame every"
        f" {settings.time_text(settings.trajectory_interval)}, a row of the log every"
        f" {settings.time_text(settings.report_interval)}"
    )


def _contents(run: Run) -> str:
    """Water and single ions by name, and the rest as a number of residues."""
    residues = list(run.topology.residues())
    solvent = Counter(each.name for each in residues if each.name == "HOH" or len(each) == 1)
    named = dict(solvent.most_common(_MOST_KINDS_NAMED))
    others = len(residues) - sum(named.values())
    parts = [f"{others} residue{'s' * (others > 1)}"] if others else []
    return ", ".join(parts + [f"{count} {name}" for name, count in named.items()])


def _ensemble(settings: Settings) -> str:
    if settings.ensemble == "nve":
        return "NVE"
    thermostat = f"at {settings.temperature:g} K, friction {settings.friction:g}/ps"
    if settings.ensemble == "nvt":
        return f"NVT {thermostat}"
    return (
        f"NPT {thermostat}, {settings.pressure:g} bar{' semi-isotropic' * settings.semi_isotropic}"
    )
