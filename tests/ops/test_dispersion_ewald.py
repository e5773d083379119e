"""The parts of LJPME at the ends of their ranges, and the arguments that it rules out."""

import pytest
import torch
from ops.cases import CASE, each_precision, fused_clusters
from ops.systems import index, real

from torchff.ops.dispersion import dispersion_exclusion_energy


@each_precision
def test_an_excluded_pair_at_no_distance_and_far_away(dtype):
    alpha, roots = 3.0, real([0.5, 0.8], dtype)
    for distance, expected in ((0.0, alpha**6 / 6), (1e-4, alpha**6 / 6), (50.0, 50.0**-6)):
        coords = real([[0, 0, 0], [distance, 0, 0]], dtype).requires_grad_()
        energy = dispersion_exclusion_energy(coords, index([[0, 1]]), None, roots, alpha)
        assert energy.item() == pytest.approx(0.4 * expected, rel=1e-5, abs=0)
        (gradient,) = torch.autograd.grad(energy, coords, create_graph=True)
        (curvature,) = torch.autograd.grad(gradient[1, 0], coords)
        expected = -(alpha**8) / 4 if distance < 1 else 42 * distance**-8
        assert curvature[1, 0].item() == pytest.approx(0.4 * expected, rel=1e-4, abs=0)


@each_precision
@pytest.mark.parametrize("more", [{}, {"dispersion_alpha": 3.7}], ids=["pme", "ljpme"])
def test_the_geometric_rule_on_clusters(dtype, more):
    case = fused_clusters("geometric", table=False, ewald_alpha=4.1, geometric=True, **more)
    case.check(case.arguments(dtype=dtype))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ewald_alpha": None}, "ewald_alpha must be a number when dispersion_alpha"),
        ({"switch_distance": 0.5}, "switch_distance must be None when dispersion_alpha"),
        ({"atom_types": [0] * 64}, "atom_types must be None when dispersion_alpha"),
        ({"dispersion_alpha": -1.0}, "dispersion_alpha must be"),
    ],
)
def test_what_the_dispersion_mesh_rules_out(changes, message):
    case = CASE["nonbonded_from_clusters-ljpme"]
    changes = {k: index(v) if isinstance(v, list) else v for k, v in changes.items()}
    with pytest.raises(ValueError, match=message):
        case.operator(**case.arguments() | changes)
