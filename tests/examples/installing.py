"""Installs a package as its user would, but offline and into a temporary folder."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

EXTENSIONS = Path(__file__).resolve().parents[2] / "examples" / "extensions"
_LEFTOVERS = shutil.ignore_patterns("build", "*.egg-info", "*.so", "__pycache__", ".*_cache")


@dataclass(frozen=True)
class Installed:
    source: Path  # the copy that was built
    site: Path  # where pip put the package
    variables: dict = field(default_factory=dict)

    @property
    def environment(self):
        values = os.environ | {name: str(value) for name, value in self.variables.items()}
        # Ninja lies among the scripts, which are on the PATH only in an activated environment.
        for name, first in (("PYTHONPATH", self.site), ("PATH", sysconfig.get_path("scripts"))):
            values[name] = os.pathsep.join(filter(None, [str(first), values.get(name)]))
        return values

    def python(self, *arguments):
        """The output of a Python that can import the package. It must succeed."""
        command = [sys.executable, *map(str, arguments)]
        # Not in the source's folder, where an unbuilt package could hide the installed one.
        run = subprocess.run(
            command,
            cwd=self.source.parent,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert run.returncode == 0, f"{' '.join(command)}\n{run.stdout}"
        return run.stdout

    def run_tests(self, *options):
        """Runs the package's own tests, and returns pytest's output. Some must pass."""
        options = ["-q", "-rs", "-p", "no:cacheprovider", "--import-mode=importlib", *options]
        output = self.python("-m", "pytest", *options, self.source)
        assert re.search(r"\b\d+ passed", output), output
        return output


def install(package, folder, **variables):
    """Copies the folder `package` into the empty `folder`, and installs it there.

    `variables` are added to the environment of the build and of all later commands.
    """
    source, site = Path(folder, "source"), Path(folder, "site")
    shutil.copytree(package, source, ignore=_LEFTOVERS)
    installed = Installed(source, site, variables)
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check"]
    installed.python("-m", "pip", "install", *offline, "--no-cache-dir", "--target", site, source)
    return installed
