"""Installs a wheel, an sdist or a git URL into a new environment, and tests it from outside."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", help="as pip takes it")
    parser.add_argument("--python", default=sys.executable, help="default: this one")
    parser.add_argument("--torch", default="2.13.0", help="a version, or 'latest'")
    parser.add_argument("--operators", action="store_true", help="run the operator tests too")
    options = parser.parse_args()
    package = Path(options.package).resolve() if Path(options.package).exists() else options.package
    torch = "torch" if options.torch == "latest" else f"torch=={options.torch}"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path) -> None:
            if subprocess.run(command, cwd=folder, env=environment, check=False).returncode:
                sys.exit(f"failed: {' '.join(map(str, command))}")

        run(os.path.abspath(shutil.which(options.python) or options.python), "-m", "venv", "venv")
        python = Path(folder, "venv", "Scripts" if os.name == "nt" else "bin", "python")
        install: list[str | Path] = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        run(*install, torch, package)
        run(python, ROOT / "tools" / "smoke_test.py")
        if options.operators:
            run(*install, "pytest", "scipy", "openmm")
            shutil.copytree(ROOT / "tests", Path(folder, "tests"))
            shutil.copy(ROOT / "pyproject.toml", folder)
            run(python, "-m", "pytest", "-q", "tests/ops")


if __name__ == "__main__":
    main()
