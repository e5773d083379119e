"""Trains one network twice on the forces between Na⁺ and Cl⁻: with electrostatics, and without.

The reference is synthetic. It is computed from Coulomb's law, Born-Mayer repulsion and the energy
of the induced dipoles: E = −k/r + A·exp(−r/ρ) − k·α/(2r⁴). The networks see no charges, no
energies, and no pair that is farther apart than 1 nm. They are tested from there to 3 nm.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NamedTuple

import torch
from network import Network
from torch import Tensor

COULOMB = 138.935458  # kJ/mol·nm/e²
REPULSION, DECAY, POLARIZABILITY = 1.9e5, 0.032, 0.0032  # kJ/mol, nm, nm³
CUTOFF, CLOSEST, FARTHEST_TRAINED, FARTHEST = 0.5, 0.22, 1.0, 3.0  # nm


class Pairs(NamedTuple):
    distances: Tensor  # (B,)
    coords: Tensor  # (2B, 3)
    forces: Tensor  # (2B, 3)


class Result(NamedTuple):
    network: Network
    near_error: float  # of the forces within the cutoff, relative to their RMS
    tail_error: float  # the same beyond the training data
    charge: float  # of a lone ion. Forces cannot tell its sign.


def reference_pairs(distances: Tensor) -> Pairs:
    """In random directions."""
    directions = torch.nn.functional.normalize(torch.randn(len(distances), 3, dtype=torch.float64))
    half = directions * distances[:, None] / 2
    coords = torch.stack([-half, half], 1).requires_grad_()
    r = (coords[:, 1] - coords[:, 0]).norm(dim=1)
    energy = REPULSION * torch.exp(-r / DECAY) - COULOMB * (1 / r + POLARIZABILITY / (2 * r**4))
    (gradient,) = torch.autograd.grad(energy.sum(), coords)
    return Pairs(distances, coords.detach().flatten(0, 1), -gradient.flatten(0, 1))


def evenly(low: float, high: float, count: int) -> Pairs:
    return reference_pairs(torch.linspace(low, high, count, dtype=torch.float64))


def predict(network: Network, pairs: Pairs) -> tuple[Tensor, Tensor]:
    """The forces, which can be trained on, and the charges."""
    coords, atoms = pairs.coords.clone().requires_grad_(), torch.arange(len(pairs.coords))
    energy, charges = network(coords, atoms % 2, atoms // 2)
    (gradient,) = torch.autograd.grad(energy.sum(), coords, create_graph=True)
    return -gradient, charges


def squared_error(network: Network, pairs: Pairs) -> Tensor:
    return (predict(network, pairs)[0] - pairs.forces).square().sum() / pairs.forces.square().sum()


def train(long_range: bool, steps: int, seed: int = 0) -> Result:
    torch.manual_seed(seed)
    data = evenly(CLOSEST, FARTHEST_TRAINED, 128)
    network = Network(species=2, cutoff=CUTOFF, long_range=long_range).double()
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=steps, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = squared_error(network, data)
        value.backward()
        return value

    optimizer.step(loss)
    near, tail = evenly(CLOSEST, CUTOFF, 100), evenly(FARTHEST_TRAINED, FARTHEST, 100)
    near_error, tail_error = (squared_error(network, each).sqrt().item() for each in (near, tail))
    return Result(network, near_error, tail_error, predict(network, tail)[1][-1].abs().item())


def plot(results: dict[str, Result], path: Path) -> None:
    from matplotlib.figure import Figure

    pairs = evenly(CLOSEST, FARTHEST, 600)
    inward = -torch.nn.functional.normalize(pairs.coords[1::2])
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()

    def draw(forces: Tensor, label: str, **style: object) -> None:
        axes.plot(pairs.distances, (forces.detach()[1::2] * inward).sum(1), label=label, **style)

    axes.axvspan(CLOSEST, FARTHEST_TRAINED, color="0.93", label="training range")
    axes.axvline(CUTOFF, color="0.5", linestyle=":", label="network's cutoff")
    draw(pairs.forces, "reference", color="0.7", linewidth=5)
    for name, result in results.items():
        draw(predict(result.network, pairs)[0], name)
    axes.set_yscale("symlog", linthresh=10)
    axes.set(xlabel="Na–Cl distance, nm", ylabel="Attraction, kJ/mol/nm", ylim=(-2, 3000))
    axes.legend()
    figure.savefig(path, dpi=150)


def main(arguments: list[str] | None = None) -> dict[str, Result]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help="of L-BFGS, for each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("ion_pair.png"))
    options = parser.parse_args(arguments)

    print(f"Relative RMS error of the forces\n{'':24}{'within cutoff':>14}{'1 to 3 nm':>12}")
    results = {}
    for name, long_range in (("with electrostatics", True), ("without", False)):
        result = results[name] = train(long_range, options.steps, options.seed)
        print(f"{name:24}{result.near_error:14.1%}{result.tail_error:12.1%}", flush=True)
    print(f"The ions' learned charges are ±{results['with electrostatics'].charge:.3f} e.")
    plot(results, options.plot)
    print(f"Wrote {options.plot}")
    return results


if __name__ == "__main__":
    main()
