"""Computes the forces in a box of water on the toy device, and compares them with the CPU's."""

import torch
import toy_backend

import torchff


def main() -> None:
    model, coords, box, _ = torchff.water_box(1)
    assert box is not None
    torch.manual_seed(0)
    coords = coords + 0.005 * torch.randn_like(coords)  # so that the bonds pull
    expected_energy, expected_forces = model.energy_and_forces(coords, box)

    device = toy_backend.DEVICE
    energy, forces = model.to(device).energy_and_forces(coords.to(device), box.to(device))
    print(f"Energy on the CPU: {expected_energy.item():.2f} kJ/mol")
    print(f"Energy on {device}:   {energy.item():.2f} kJ/mol")
    error = (forces.cpu() - expected_forces).norm() / expected_forces.norm()
    print(f"Relative difference of the forces: {error:.1e}")
    print(f"Calls for bonds: {dict(toy_backend.calls)}")


if __name__ == "__main__":
    main()
