"""Write an installable package for a term of your own, with its test."""

from __future__ import annotations

import argparse
from pathlib import Path

KINDS = ("pair", "bond", "angle", "torsion", "vectors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="of the package, and of the folder to make")
    parser.add_argument(
        "--kind", choices=KINDS, default="pair", help="what the energy depends on (default: pair)"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..extend.scaffold import write_package  # here, so that other commands start sooner

    name = arguments.name
    for path in write_package(name, arguments.kind, Path()):
        print(f"wrote {path}")
    print(f"\nTo compile and check it:\n  cd {name}\n  pip install -e '.[test]'\n  pytest")
