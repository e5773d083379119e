"""Runs the benchmarks, and rewrites the tables and the plot of the performance page.

Each section has a process of its own, and is saved as soon as it ends. One that fails, or is not
chosen, keeps its figures and the line that names their hardware.
"""

from __future__ import annotations

import argparse
import importlib
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import page
import plot
from processes import in_new_process
from section import Figures, Options

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
# Each is a module with a function `measure`.
SECTIONS = [
    "forces", "force_fields", "dynamics", "threads", "peak", "latency", "scaling", "sizes",
    "polarizable", "training", "batches", "extension", "expressions", "neighbors", "electrostatics",
]  # fmt: skip


def measure_section(section: str, options: Options) -> Figures:
    return importlib.import_module(section).measure(options)


def regenerate(
    path: Path | None, sections: Sequence[str], measure: Callable[[str], Figures]
) -> list[str]:
    """Returns the sections that failed. With no path, figures are only printed."""
    failed = []
    for section in sections:
        start = time.perf_counter()
        print(f"## {section}\n", flush=True)
        try:
            figures = measure(section)
            print(page.render(figures))
            if path:
                # Read only now, since the page may have been edited during a long run.
                text = page.with_figures(path.read_text(encoding="utf-8"), section, figures)
                drawing = plot.draw(text)
                page.save(path, text)
                page.save(path.with_name(plot.NAME), drawing)
        except Exception:
            traceback.print_exc()
            failed.append(section)
        print(f"\n{section} took {time.perf_counter() - start:.0f} s\n", flush=True)
    return failed


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"by default all of {', '.join(SECTIONS)}")
    parser.add_argument("--structure", type=Path, help="a PDB file, in place of villin")
    parser.add_argument("--label", help="what the page calls that structure")
    parser.add_argument("--gmx", help="the GROMACS program, to add it to dynamics")
    parser.add_argument("--page", type=Path, help="a copy of the page, to rewrite in its place")
    parser.add_argument(
        "--quick", action="store_true", help="a trial of few rounds, which only --page saves"
    )
    given = parser.parse_args(words)
    sections = given.sections or SECTIONS
    if unknown := [each for each in sections if each not in SECTIONS]:
        parser.error(f"sections must be among {', '.join(SECTIONS)}, got {', '.join(unknown)}")
    if given.structure and not given.structure.is_file():
        parser.error(f"--structure must be a PDB file, got {given.structure}")
    if given.label and not given.structure:
        parser.error("--label needs --structure")
    gmx = given.gmx and shutil.which(given.gmx)
    if given.gmx and not gmx:
        parser.error(f"--gmx must be a program, got {given.gmx}")
    path = given.page or (None if given.quick else PAGE)
    try:
        text = (path or PAGE).read_text(encoding="utf-8")
        for section in sections:
            page.figures_of(text, section)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    options = Options(given.structure, given.label, gmx and str(Path(gmx).absolute()), given.quick)
    measure = partial(measure_section, options=options)
    if failed := regenerate(path, sections, partial(in_new_process, measure)):
        sys.exit(f"These sections failed, and keep their old figures: {', '.join(failed)}")


if __name__ == "__main__":
    main()
