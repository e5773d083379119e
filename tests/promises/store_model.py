"""Stores the sample of every kind of term, with its energies, as one more file that must open.

python tests/promises/store_model.py tests/data/models/NAME.safetensors
"""

import json
import sys
from pathlib import Path

import torch

import torchff


def summary(model, coords, box):
    """Each term's energy, and the sum of each parameter by its name."""
    with torch.no_grad():
        found = model.energy_terms(coords, box)
        found |= {name: each.sum() for name, each in model.named_parameters()}
    return {name: float(each) for name, each in found.items()}


def main(path):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from sample_terms import sample_arguments, sample_box, sample_coords

    if path.exists():
        sys.exit(f"{path} exists, and a stored file is never written again")
    terms = sample_arguments().items()
    model = torchff.Model({name: cls(**given, dtype=torch.float64) for name, (cls, given) in terms})
    coords, box = sample_coords(), sample_box()
    stored = {"coords": coords.tolist(), "box": box.tolist(), "values": summary(model, coords, box)}
    torchff.save_model(model, path)
    path.with_suffix(".json").write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
