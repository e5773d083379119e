"""The short forms of examples/fitting."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from torchff.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "fitting"


def test_perturbed_parameters_are_recovered(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "recover.py"))["main"]
    result, true_values = example(tmp_path, frames=10, steps=120, short=True)
    starts, values = np.array([[row.start, row.value] for row in result.table]).T
    assert len(values) > 40 and np.abs(starts / true_values - 1).max() > 0.1
    np.testing.assert_allclose(values, true_values, rtol=1e-3)


def test_torsions_fitted_to_quantum_data_do_better_on_other_conformers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(str(EXAMPLES / "torsions.py"))["main"]
    result, from_openmm = example(tmp_path, conformers=40, plot=False)
    before, after = result.rmse(0, "validation")
    assert after < 0.7 * before and from_openmm < 1e-6

    for name in ("torsions.toml", "dipeptide.pdb"):
        shutil.copy(EXAMPLES / name, tmp_path)
    folder = tmp_path / "command"
    flags = ["-o", str(folder), "--steps", "2", "--no-plot"]
    assert main(["fit", str(tmp_path / "torsions.toml"), *flags]) == 0
    history = json.loads((folder / "report.json").read_text())["history"]
    assert history["validation"] == pytest.approx(result.history["validation"][:3])
