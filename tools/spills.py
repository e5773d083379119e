"""Reads what ptxas reported in a CUDA build, and fails if a hot float32 kernel spills registers.

Usage: python tools/spills.py FOLDER
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
HOT_KERNELS = ("pair_tiles", "spread_sources", "gather_potential", "convolve")

_REPORT = re.compile(
    r"Function properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores,"
    r" (\d+) bytes spill loads(?:\s+ptxas info\s*: Used (\d+) registers)?"
)


class Kernel(NamedTuple):
    name: str
    stack: int
    spilled: int
    registers: int


def read_kernels(log: str) -> list[Kernel]:
    reports = _REPORT.findall(log)
    symbols = "\n".join(report[0] for report in reports)
    names = subprocess.check_output(["c++filt", "--no-recurse-limit"], input=symbols, text=True)
    return [
        Kernel(name, int(stack), int(stores) + int(loads), int(registers or 0))
        for name, (_, stack, stores, loads, registers) in zip(
            names.splitlines(), reports, strict=True
        )
    ]


def is_float32(kernel: Kernel, family: str) -> bool:
    """Whether it is of this family, and the first real type after its name is not double."""
    _, found, rest = kernel.name.partition(family)
    return bool(found) and re.findall(r"\b(float|double)\b", rest)[:1] != ["double"]


def check(kernels: list[Kernel]) -> list[str]:
    """Prints a line for each family of hot kernels, and returns what is wrong."""
    problems = []
    for family in HOT_KERNELS:
        members = [kernel for kernel in kernels if is_float32(kernel, family)]
        if not members:
            problems.append(f"ptxas reported no float32 kernel named {family}")
            continue
        print(
            f"{family:18}{len(members):3} float32 kernels, at most"
            f" {max(kernel.registers for kernel in members)} registers"
            f" and {max(kernel.stack for kernel in members)} bytes of stack"
        )
        problems += [f"{k.spilled} bytes of spills in {k.name}" for k in members if k.spilled]
    return problems


def main(folder: Path) -> None:
    # From the sources, so that the log of a file that is gone does not count.
    logs = [
        folder / f"torchff_{source.parent.name}" / f"{source.stem}.cuda.o.log"
        for source in sorted(ROOT.glob("csrc/*/*.cu"))
    ]
    problems = [f"{log} is missing" for log in logs if not log.exists()]
    problems += check(read_kernels("\n".join(log.read_text() for log in logs if log.exists())))
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
