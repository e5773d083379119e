"""Every operator gives the right answer or a clear error, whatever it is given.

A failure says how to repeat it. `hostile_runner.py` runs as many trials and seeds as are wanted.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from soundness.hostile_samples import SAMPLES, registered_operators

TRIALS = int(os.environ.get("TORCHFF_HOSTILE_TRIALS", "16"))
SEED = int(os.environ.get("TORCHFF_HOSTILE_SEED", "0"))


@pytest.fixture(scope="module")
def reports(backend):
    if backend != "cpu":
        pytest.skip("tests/gpu gives bad values to the CUDA kernels")
    command = [
        "-m",
        "soundness.hostile_runner",
        "--planted",
        f"--trials={TRIALS}",
        f"--seed={SEED}",
    ]
    path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parents[1])]
    # Standard error is left alone, for a sanitizer's report. The runner forks, so it has no pool.
    run = subprocess.run(
        [sys.executable, *command],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path), "OMP_NUM_THREADS": "1"},
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        check=True,
    )
    return [json.loads(line) for line in run.stdout.splitlines()]


def entries(reports, name, key):
    return [each for each in reports if each["operator"] == name and key in each]


def test_every_operator_has_a_sample():
    assert registered_operators() == SAMPLES.keys()


@pytest.mark.parametrize("name", SAMPLES)
def test_hostile_input(name, reports):
    findings = [
        f"{each['case']}: {each['finding']}\n  cd tests && python -m soundness.hostile_runner"
        f" --seed {SEED} --first {each['trial']} --trials 1 '^{name}$'"
        for each in entries(reports, name, "finding")
    ]
    assert not findings, "\n".join(findings)
    (report,) = entries(reports, name, "passes")
    assert sum(report["passes"].values()) == TRIALS


def test_the_trials_reach_the_kernels_and_the_references(reports):
    passes = sum((Counter(each.get("passes", {})) for each in reports), Counter())
    for verdict in ("right", "consistent", "refused"):
        assert passes[verdict] > passes.total() / 10, passes


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("crash", "it crashed"),
        ("hang", "it hung"),
        ("hoard", "allocate"),
        ("mumble", "no argument is named"),
        ("wander", "differs"),
    ],
)
def test_a_planted_fault_is_found(fault, finding, reports):
    (report,) = entries(reports, f"planted::{fault}", "finding")
    assert finding in report["finding"]
