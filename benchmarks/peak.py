"""The pair kernel's share of one core's peak, which a loop of float32 multiply-adds measures."""

from __future__ import annotations

import ctypes
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import best_times, box_of, describe_machine, on_threads, racer
from protein import chosen_protein
from section import Figures, Options, duration, rounded
from torch import Tensor

import torchff
from torchff import ops
from torchff.extend import toolchain

CALLS, TURNS, ROUNDS = 3, 5_000_000, 50
# The additions and multiplications for one pair's force, from csrc/common/pair.h,
# csrc/coulomb/ewald.h and csrc/vdw/lennard_jones.h. A root or a division counts as one.
FOR_EVERY_PAIR = {
    "The vector between the atoms, and r²": 3 + 5,
    "1/r and 1/r²": 2 + 1,
    "Ewald's smooth part: a polynomial of degree 9, and its variable": 2 * 9 + 2,
    "Coulomb's slope, less that part, times both charges": 5,
    "The force, added to both atoms": 3 + 2 * 3,
}
FOR_LENNARD_JONES = 2 + 4 + 6  # σ and ε; (σ/r)⁶; the slope, added to Coulomb's


class Pairs(NamedTuple):
    total: int
    with_lennard_jones: int

    @property
    def operations(self) -> int:
        every = sum(FOR_EVERY_PAIR.values())
        return every * self.total + FOR_LENNARD_JONES * self.with_lennard_jones


def native_half(folder: Path) -> ctypes.CDLL:
    sets, library = toolchain.X86_INSTRUCTION_SETS, str(folder / "peak.so")
    level = ops.simd_level() if ops.simd_level() in sets else "baseline"
    toolchain.ask(
        *toolchain.compiler_words(), *toolchain.COMPILE_FLAGS, f"-DTORCHFF_ISA={level}",
        *sets[level], f"-I{toolchain.CSRC}", *toolchain.torch_includes(), "-shared",
        str(Path(__file__).with_suffix(".cpp")), "-o", library,
    )  # fmt: skip
    native = ctypes.CDLL(library)
    native.multiply_and_add.argtypes = ctypes.c_int64, ctypes.c_float, ctypes.c_void_p
    native.multiply_and_add.restype = ctypes.c_int64
    native.locate_atoms.argtypes = ctypes.c_void_p, ctypes.c_void_p
    return native


def seconds_per_operation(native: ctypes.CDLL) -> float:
    total, start = ctypes.c_float(), time.perf_counter()
    operations = native.multiply_and_add(TURNS, 0.5, ctypes.byref(total))
    return (time.perf_counter() - start) / operations


def count_pairs(
    native: ctypes.CDLL, term: Any, coords: Tensor, box: Tensor | None, clusters: Tensor
) -> dict[str, Pairs]:
    places = torch.empty(len(coords), 4, dtype=torch.int64)
    size = native.locate_atoms(clusters.data_ptr(), places.data_ptr())
    cluster, wrap = places[:, 0], places[:, 1:]
    pairs, shifts = ops.neighbor_list(coords, box, term.cutoff, term.exclusions)
    i, j = pairs.T
    # In a small box, two clusters can meet in more than one image.
    images = (shifts + wrap[i] - wrap[j]) @ torch.tensor([1, 16, 256])
    images = images * (cluster[i] - cluster[j]).sign() + 2048
    low, high = cluster[pairs].aminmax(dim=1)
    meetings = ((low * len(coords) + high) * 4096 + images).unique() // 4096
    attracts = term.has_lennard_jones
    members = torch.bincount(cluster[attracts], minlength=len(coords))
    attracting = members[meetings // len(coords)] * members[meetings % len(coords)]
    return {
        "Within the cutoff": Pairs(len(pairs), int((attracts[i] & attracts[j]).sum())),
        "Computed": Pairs(size**2 * len(meetings), int(attracting.sum())),
    }


def measure(options: Options) -> Figures:
    name, _, system, start = chosen_protein(options)
    term: Any = torchff.from_openmm(system).requires_grad_(False).terms["nonbonded"]
    coords, box = torch.tensor(start, dtype=torch.float32), box_of(system)
    clusters = term.clusters(coords, box, term.has_lennard_jones)

    def add_forces(gradient: Tensor) -> None:
        torch.ops.torchff._compute_nonbonded_energy_from_clusters_add_gradient(
            gradient, coords, clusters, box, term.sigma, term.epsilon, term.charges,
            term.coulomb_constant, term.cutoff, ewald_alpha=term.electrostatics.alpha,
        )  # fmt: skip

    with tempfile.TemporaryDirectory() as folder, on_threads(1):
        native = native_half(Path(folder))
        racers = {
            "peak": lambda: seconds_per_operation(native),
            "kernel": racer(add_forces, [torch.zeros_like(coords)] * CALLS),
        }
        best = best_times(racers, options.count(ROUNDS, quick=3))
        peak = 1 / best["peak"]
        shares = [
            {
                name: kind,
                "Pairs": f"{pairs.total:,}",
                "With Lennard-Jones": f"{pairs.with_lennard_jones:,}",
                "Time": duration(best["kernel"]),
                "GFLOP/s": rounded(pairs.operations / best["kernel"] / 1e9),
                "Peak": rounded(peak / 1e9),
                "Share of the peak": f"{pairs.operations / best['kernel'] / peak:.0%}",
            }
            for kind, pairs in count_pairs(native, term, coords, box, clusters).items()
        ]
        counts = FOR_EVERY_PAIR | {
            "All of these, for every pair": sum(FOR_EVERY_PAIR.values()),
            "Lennard-Jones, only where both atoms have it": FOR_LENNARD_JONES,
        }
        operations = [{"For one pair": part, "Operations": str(n)} for part, n in counts.items()]
        return Figures([shares, operations], describe_machine())
