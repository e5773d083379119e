"""Writes a model of water and one frame for host.cpp, and prints the libraries that it needs."""

from pathlib import Path

import torchff
from torchff.interop import torchscript

model, coords, box, _ = torchff.water_box(repeats=1)
torchscript.export(model, "water.pt")
numbers = [len(coords), *box.flatten().tolist(), *coords.flatten().tolist()]
Path("water.txt").write_text(" ".join(map(str, numbers)) + "\n")
print(*torchscript.library_paths(), sep="\n")
