"""The sizes in docs/limits.md. Each is tried in a process whose address space is capped."""

import contextlib
import io
import itertools
import math
import os
import re
import resource
from pathlib import Path

import pytest
import torch
from soundness.children import in_child, needs_fork

import torchff
from torchff import cli, ml, ops, reference

pytestmark = needs_fork

GB = 10**9
ROOM, SMALL_PEAK = 1 * GB, 0.15 * GB
CUBE = torch.eye(3)

IMAGES = r"cutoff must reach at most 1e\+07 images of the box and 2e\+10 pairs, got .* same units"
PAIRS = "cutoff must reach at most 20000000000 pairs, got .* same units"
COUNT = "cutoff must reach at most 2147483647 pairs, got"
TILES = "cutoff must reach at most 2147483647 pairs of clusters, got"
MEMORY = r" must fit in memory, got about [\d.e+]+ GB with [\d.]+ GB left"
PAIR_MEMORY = "the pairs within the cutoff" + MEMORY + ": .* same units"
EXPANDED = r" must hold at most 2\^28 elements if it is an expanded view"
CHOSEN_MESH = "box must need at most {:,} mesh points .* check its units"


@pytest.fixture(autouse=True)
def on_the_host(backend):
    if backend != "cpu":
        pytest.skip("a GPU's allocator raises an error of its own")


def capped(function, room=ROOM):
    """What it returns, or the text of its ValueError, and the bytes by which the peak grew."""

    def measured():
        torch.set_num_threads(1)
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + room, mapped + room))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        try:
            result = function()
        except ValueError as error:
            result = str(error)
        return result, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)

    return in_child(measured)


def cloud(*shape, edge=1.0):
    return edge * torch.rand(*shape, 3, generator=torch.Generator().manual_seed(0))


def pme(mesh, frames=1):
    coords = cloud(frames, 8).double()
    return ops.pme_energy(coords, CUBE.double(), torch.ones(8).double(), mesh, 3.0)


def bonds(coords, rows=1, **changed):
    own = {"pairs": torch.tensor([[0, 1]]).repeat(rows, 1), "b0": torch.ones(rows)} | changed
    return ops.harmonic_bond_energy(coords, own["pairs"], own["b0"], torch.ones(rows))


def padded(coords, capacity):
    return torch.ops.torchff.build_neighbor_list_nsquared(coords, None, 2.0, capacity)


def water_in_angstroms():
    model, coords, box, _ = torchff.water_box(4)
    return model(10 * coords, 10 * box)


def charges(count, **options):
    return torchff.Nonbonded(torch.ones(count), 0.3, 0.1, **options)


def blob_among_gas():
    return torch.cat([cloud(200_000, edge=500.0), torch.zeros(15_000, 3)])


def many_molecules():
    batch = torch.arange(50).repeat_interleave(1000)
    return ml.neighbor_list(cloud(len(batch)), None, 5.0, batch)


def tables_for_frames():
    types, tables = torch.zeros(8, dtype=torch.int64), torch.ones(1000, 1000)
    coords, pairs, by_frame = cloud(150, 8), torch.tensor([[0, 1]]), torch.empty(150, 1000, 1000)
    return ops.slater_energy(coords, pairs, None, tables, by_frame, 1.0, types)


def command(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        assert cli.main(arguments) == 1
    return errors.getvalue()


REFUSED = {
    "atoms": (
        lambda: bonds(torch.empty(2**28 + 1, 3)),
        "coords must hold at most 268435456 atoms",
        4 * GB,
    ),
    "systems": (
        lambda: bonds(torch.empty(2**24 + 1, 0, 3), 0),
        "a batch must hold at most 16777216 systems",
    ),
    "energies of empty systems": (lambda: bonds(torch.empty(10**12, 0, 3), 0), "result" + MEMORY),
    "expanded coords": (lambda: bonds(torch.zeros(3).expand(10**8, 3)), "coords" + EXPANDED),
    "expanded values": (lambda: bonds(cloud(2), b0=torch.ones(1).expand(2**40)), "b0" + EXPANDED),
    "expanded indices": (
        lambda: bonds(cloud(2), pairs=torch.tensor([0, 1]).expand(10**8, 2)),
        "pairs" + MEMORY,
    ),
    "overlapping view": (
        lambda: bonds(cloud(2), b0=torch.ones(10**6).unfold(0, 500_000, 1)),
        "b0" + MEMORY,
    ),
    "values shared by frames": (lambda: bonds(cloud(10**5, 2), 10**5), "b0" + MEMORY),
    "type tables": (tables_for_frames, "A" + MEMORY),
    "cutoff of 1e6, flat": (lambda: ops.neighbor_list(cloud(8), CUBE, 1e6), IMAGES),
    "cutoff of 1e6, graph": (lambda: ml.neighbor_list(cloud(8), CUBE, 1e6), IMAGES),
    "cutoff of 1e6, term": (lambda: charges(8, cutoff=1e6)(cloud(8), CUBE), IMAGES),
    "cutoff of 1e6, reference": (
        lambda: reference.neighbor_list(cloud(8), CUBE, 1e6),
        r"cutoff must reach at most 1e\+07 images of the box",
    ),
    "cutoff of 1e6, no box": (lambda: ops.cluster_list(cloud(300_000), None, 1e6), PAIRS),
    "cutoff of 1e6, wire": (
        lambda: ml.neighbor_list(cloud(1000), CUBE, 1e6, periodic=[True, False, False]),
        PAIRS,
    ),
    "cutoff in Å, slab": (
        lambda: ops.neighbor_list(cloud(1000), CUBE, 12.0, periodic=(True, True, False)),
        PAIR_MEMORY,
    ),
    "cutoff in Å": (lambda: ml.neighbor_list(cloud(5000, edge=3.7), 3.7 * CUBE, 9.0), PAIR_MEMORY),
    "skin": (lambda: ops.cluster_list(cloud(5000), CUBE, 0.3, 10.0), IMAGES),
    "no cutoff": (lambda: charges(100_000)(cloud(100_000)), PAIR_MEMORY),
    "no cutoff, layer": (
        lambda: ml.Electrostatics()(cloud(100_000), None, torch.ones(100_000)),
        PAIR_MEMORY,
    ),
    "all at the origin": (
        lambda: ops.cluster_list(torch.zeros(10**5, 3), 99 * CUBE, 1),
        PAIR_MEMORY,
    ),
    "in a corner": (lambda: ml.neighbor_list(cloud(10**5, edge=10), 100 * CUBE, 5.0), PAIR_MEMORY),
    "a blob among gas": (lambda: ops.neighbor_list(blob_among_gas(), None, 1.0), PAIR_MEMORY),
    "frames": (lambda: ops.cluster_list(cloud(1000, 3000), None, 5.0), PAIR_MEMORY),
    "frames of images": (lambda: ops.cluster_list(cloud(10**5, 4), CUBE, 25.0), TILES),
    "concatenated systems": (many_molecules, PAIR_MEMORY),
    "expanding a list": (
        lambda: ops.expand_cluster_list(ops.cluster_list(cloud(8000), None, 2.0)),
        PAIR_MEMORY,
    ),
    "pairs of a list": (
        lambda: torchff.CustomNonbonded("1/r", 8000)(cloud(8000)),
        PAIR_MEMORY,
    ),
    "padded, room for all": (lambda: padded(cloud(10**5), -1), "max_npairs" + MEMORY),
    "padded, vast": (lambda: padded(cloud(8), 2**62), "max_npairs" + MEMORY),
    "padded, count": (lambda: padded(cloud(10**5), 10), COUNT),
    "sets of atoms": (
        lambda: torchff.CustomManyParticle("distance(p1, p2)", 6, 400)(cloud(400)),
        r"cutoff must leave at most 2\^25 sets",
    ),
    "mesh points": (lambda: pme([646] * 3), r"mesh must be .* at most 2\^28 points"),
    "mesh edge": (lambda: pme([16385, 8, 8]), "mesh must be three sizes from 1 to 16384"),
    "mesh memory": (lambda: pme([640] * 3), "mesh" + MEMORY),
    "flat mesh": (lambda: pme([1, 4096, 4096]), "mesh" + MEMORY),
    "box in Å, new mesh": (
        lambda: torchff.PME.from_tolerance(200 * CUBE, 0.9, 10**6),
        CHOSEN_MESH.format(2**28),
    ),
    "box in Å, model": (water_in_angstroms, CHOSEN_MESH.format(2**25)),
    "waves": (
        lambda: ops.ewald_energy(cloud(8), CUBE, torch.ones(8), [102] * 3, 3.0),
        r"waves must be .* at most 2\^23 waves",
    ),
    "Hessian": (lambda: charges(2001).hessian(cloud(2001)), "at most 2,000 atoms for a Hessian"),
    "water": (lambda: torchff.water_box(1000), "repeats must give a box that fits in memory"),
    "command": (lambda: command("energy", "--repeats", "1000"), "torchff: error: .*repeats must"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_before_it_takes_memory(name):
    function, message, *room = REFUSED[name]
    result, peak = capped(lambda: str(function()), *room)
    assert re.search(message, result)
    assert peak < SMALL_PEAK


def test_the_machine_s_memory_is_a_limit_too():
    physical = os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()
    message, _ = capped(lambda: padded(cloud(8), physical), room=8 * physical)
    assert 0 < float(re.search(r"with (\S+) GB left", message)[1]) < 1.01 * physical / GB


@pytest.mark.parametrize(("box", "edge"), [(10 * CUBE, 10.0), (None, 10.0), (100 * CUBE, 10.0)])
def test_the_estimate_is_near_the_truth(box, edge):
    """For N random points in a cube, the number of pairs has a closed form."""
    atoms, reach = 100_000, 0.3
    share = 4 / 3 * math.pi * reach**3
    if box is None or box[0, 0] > edge:
        share += -1.5 * math.pi * reach**4 + 1.6 * reach**5 - reach**6 / 6
    message, _ = capped(lambda: ops.neighbor_list(cloud(atoms, edge=edge), box, reach * edge))
    estimate = float(re.search(r"about (\S+) GB", message)[1]) * GB
    # A pair takes 40 bytes, and a little more while it is being sought.
    assert estimate == pytest.approx(43 * share * atoms**2 / 2, rel=0.25)


def test_a_large_search_that_fits_is_not_refused():
    """It is sampled, and takes most of the room."""
    edge, reach = 40, 3
    steps = itertools.product(range(-reach, reach + 1), repeat=3)
    neighbors = sum(0 < math.hypot(*step) <= reach for step in steps)

    def count():
        lattice = torch.cartesian_prod(*[torch.arange(float(edge))] * 3)
        return len(ops.neighbor_list(lattice, edge * CUBE, reach + 0.01, full=True)[0])

    assert capped(count, room=GB // 2)[0] == neighbors * edge**3
