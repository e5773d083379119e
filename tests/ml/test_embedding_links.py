"""ML/MM across covalent bonds, on a chain of nine atoms with every kind of term."""

import pytest
import torch
from torch import nn

import torchff
from torchff import COULOMB_CONSTANT, ml
from torchff.terms import ListedPairs, MappedTerm

F64 = torch.float64
CHARGES = [0.3, -0.5, 0.1, 0.25, -0.2, 0.4, -0.3, 0.15, -0.2]
REGION = [3, 4, 5, 6]


class Fixed(nn.Module):
    def forward(self, coords, potential=None, field=None):
        self.seen = coords, potential, field
        return 0 * coords.sum()


def runs(width, step=1):
    return [list(range(i, i + width, step)) for i in range(10 - width)]


def chain_coords():
    turns = torch.arange(9, dtype=F64)
    return torch.stack([0.12 * turns, 0.05 * (2.2 * turns).cos(), 0.05 * (2.2 * turns).sin()], 1)


def chain(**options):
    pairs = runs(4, 3)
    cmap = [row[:4] + row[1:] for row in runs(5)]
    excluded, ramp = runs(2) + runs(3, 2), torch.arange(1.0, 10, dtype=F64)
    nonbonded = torchff.Nonbonded(
        CHARGES, 0.2, 0.4, exclusions=excluded, scaled_pairs=torchff.ScaledPairs(pairs[::2]),
        exceptions=torchff.Exceptions(pairs[1::2], 0.03, 0.2, 0.1), dtype=F64, **options,
    )  # fmt: skip
    inner = {
        "cmap": torchff.CMAP(cmap, [0] * 5, ramp.view(1, 3, 3)),
        "custom": torchff.CustomTorsion("k*theta^2", runs(4), {"k": ramp[:6]}),
        "listed": ListedPairs(pairs, 0.2, ramp[:6], 0.01),
    }
    terms = {
        "bonds": torchff.HarmonicBond(runs(2), 0.15, 1e3 * ramp[:8]),
        "urey_bradley": torchff.HarmonicBond(runs(3, 2), 0.25, 1e2 * ramp[:7]),
        "angles": torchff.HarmonicAngle(runs(3), 2.0, ramp[:7]),
        "torsions": torchff.PeriodicTorsion(runs(4), ramp[:6], [1, 2, 3, 1, 2, 3], 0.3),
        "mapped": MappedTerm(
            "harmonic_angle", runs(3), [{"theta0": "1", "k": "s*a"}], {"a": ramp[:7]}, {"s": 2.0}
        ),
        "wall": torchff.CustomExternal("x^2", [4], dtype=F64),
        "inner": torchff.Model(inner, constraint_pairs=[[4, 5]], constraint_lengths=[0.15]),
        "nonbonded": nonbonded,
    }
    return torchff.Model(
        terms, masses=[12.0] * 9, constraint_pairs=[[2, 3], [3, 4]], constraint_lengths=[0.15, 0.16]
    )


def capped(model, module, **options):
    return ml.replace_region(model, REGION, module, links=ml.cut_bonds(model, REGION), **options)


def test_only_covalent_bonds_are_cut():
    model = chain().with_terms({"restraint": torchff.HarmonicBond([[0, 5]], 1.0, 1.0, dtype=F64)})
    assert ml.cut_bonds(model, REGION).tolist() == [[3, 2], [6, 7]]


def test_exactly_the_rows_that_the_module_sees_are_removed():
    model, coords = chain(), chain_coords()
    hybrid = capped(model, Fixed(), embedding="mechanical")
    assert hybrid.constraint_pairs.tolist() == [[2, 3]]
    assert not len(hybrid.terms["inner"].constraint_pairs)
    before = model.interaction_energies(coords)
    del hybrid.terms["ml"]
    after = hybrid.interaction_energies(coords)
    assert list(after) == list(before)
    for name, rows in before.items():
        stops_at_region = name in ("bonds", "inner.listed") or name.startswith("nonbonded")
        seen = set(REGION if stops_at_region else range(2, 8)) - ({4} if name == "wall" else set())
        want = {
            tuple(row): energy
            for row, energy in zip(rows.atoms.tolist(), rows.energies.tolist(), strict=True)
            if not set(row) <= seen
        }
        atoms, energies = after[name].atoms.tolist(), after[name].energies.tolist()
        assert sorted(map(sorted, atoms)) == sorted(map(sorted, want)), name
        assert sorted(energies) == pytest.approx(sorted(want.values())), name


def direct(r):
    return 1 / r


def reaction_field(r):
    return (r < 0.6) * (1 / r + r**2 * 4 / 11 / 0.6**3 - 15 / 11 / 0.6)


@pytest.mark.parametrize(
    ("options", "edge", "kernel", "tolerance"),
    [
        ({}, None, direct, 1e-9),
        ({"cutoff": 0.6, "electrostatics": torchff.ReactionField(5.0)}, 3.0, reaction_field, 1e-9),
        ({"cutoff": 15.0, "electrostatics": torchff.PME(0.2, (32, 32, 32), 6)}, 40.0, direct, 5e-3),
    ],
)
def test_the_module_sees_hydrogens_and_redistributed_charges(options, edge, kernel, tolerance):
    model, x, module = chain(**options), chain_coords(), Fixed()
    hybrid = capped(model, module, link_length=[0.109, 0.1])
    box, moved = None, x.clone()
    if edge is not None:
        box = edge * torch.eye(3, dtype=F64)
        moved[[1, 4, 7]] += box
    energy = hybrid(moved, box)
    caps = [
        x[i] + d * (x[j] - x[i]) / (x[j] - x[i]).norm() for i, j, d in [(3, 2, 0.109), (6, 7, 0.1)]
    ]
    points = torch.cat([x[REGION], torch.stack(caps)]).requires_grad_()

    # The region's 0.15 e goes to the outer atoms, and from them further along the chain.
    left, right = 0.1 + 0.075, 0.15 + 0.075
    sources = torch.stack([x[0], x[1], (x[1] + x[2]) / 2, (x[7] + x[8]) / 2, x[8]])
    charges = torch.tensor([0.3, -0.5 - left, 2 * left, 2 * right, -0.2 - right], dtype=F64)
    potential = COULOMB_CONSTANT * kernel((points[:, None] - sources).norm(dim=2)) @ charges
    field = -torch.autograd.grad(potential.sum(), points)[0]
    torch.testing.assert_close(module.seen, (points, potential, field), rtol=0, atol=tolerance)

    # With a module that gives nothing, no Coulomb energy of the region is left.
    rounded = hybrid.terms["nonbonded"].charges.data
    assert rounded.sum().item() == pytest.approx(sum(CHARGES))
    assert rounded[REGION].sum().item() == pytest.approx(0)
    rounded[REGION] = 0
    del hybrid.terms["ml"]
    torch.testing.assert_close(energy, hybrid(moved, box), rtol=0, atol=tolerance)
    assert hybrid.terms["nonbonded"].exception_charge_products.tolist() == [0, 0]
    assert hybrid.terms["inner"].terms["listed"].charge_products.tolist() == [0] * 5


def test_a_second_region_is_refused():
    whole = list(range(9))
    hybrid = ml.replace_region(chain(), whole, Fixed())
    with pytest.raises(ValueError, match="no region yet"):
        ml.replace_region(hybrid, whole, Fixed(), name="again", keep=["ml"])


def test_a_ring_must_not_be_cut_between_neighbors():
    ring = torchff.HarmonicBond([[0, 1], [1, 2], [2, 3], [3, 0]], 0.15, 1.0)
    model = torchff.Model({"bonds": ring}, masses=[12.0] * 4)
    with pytest.raises(ValueError, match="atom 2, since it is bonded to the outer atom of another"):
        ml.replace_region(model, [0, 1], Fixed(), links=ml.cut_bonds(model, [0, 1]))


def test_a_bonded_term_keeps_its_global_parameters():
    """A compiled term holds them in this way. They have no rows to remove."""
    model = chain()
    model.terms["bonds"].globals = torchff.GlobalParameters({"strength": 2.0}, F64)
    bonds = capped(model, Fixed()).terms["bonds"]
    assert bonds.globals["strength"].item() == 2.0
    assert bonds.atoms.tolist() == [row for row in runs(2) if not set(row) <= set(REGION)]
