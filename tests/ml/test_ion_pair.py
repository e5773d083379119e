"""The short form of examples/ion_pair."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "ion_pair"


@pytest.mark.large
def test_only_the_network_with_electrostatics_learns_the_tail(tmp_path, monkeypatch, backend):
    if backend != "cpu":
        pytest.skip("the example plots from the CPU")
    monkeypatch.syspath_prepend(EXAMPLE)
    main = runpy.run_path(str(EXAMPLE / "train.py"))["main"]
    long_range, local = main(["--steps", "60", "--plot", str(tmp_path / "tail.png")]).values()
    assert long_range.tail_error < 0.05
    assert long_range.charge == pytest.approx(1, abs=0.03)
    # It has learned what it can see, so its failure is not for want of training.
    assert local.near_error < 0.2
    assert local.tail_error > 0.9
    assert (tmp_path / "tail.png").read_bytes().startswith(b"\x89PNG")
