import json
import re
import signal
import sys

import numpy as np
import pytest
import torch
from fit.toy_fits import Line, Weights, after

from torchff.fit import fit
from torchff.fit.training.folder import FitFolder
from torchff.fit.training.report import draw
from torchff.io.jobs import progress
from torchff.io.saving import container

ADAM = {"optimizer": "adam", "batch_size": 5, "learning_rate": 0.2, "half_life": 80}
CHECKPOINT = "checkpoint.safetensors"


def run(weights=None, line=None, **options):
    weights = weights or Weights()
    options = {"progress": False, "plot": False} | options
    return weights, fit(weights, [Line(weights, **line or {})], **options)


def ridge_solution(rows):
    inputs, heights = rows[:, :3], rows[:, 3]
    return np.linalg.solve(inputs.T @ inputs + 0.01 * len(rows) * np.eye(3), inputs.T @ heights)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.name != ".lock"}


def test_lbfgs_finds_the_solution_of_the_training_part():
    weights, result = run(chunk_size=4)
    held_out, training = np.split(Line(None).rows, [5])
    expected = ridge_solution(training)
    assert result.converged and result.steps < 20
    np.testing.assert_allclose(weights.tolist(), expected, atol=1e-6)
    errors = [held_out[:, 3], held_out[:, :3] @ expected - held_out[:, 3]]
    squares = np.mean(np.square(errors), axis=1)
    np.testing.assert_allclose(result.rmse("line"), squares**0.5, rtol=1e-5)
    np.testing.assert_allclose(result.history["validation"][[0, -1]], squares, rtol=1e-5)


def test_lbfgs_follows_rosenbrocks_valley():
    def valley(target, pieces, loss):
        x = target.weights.values
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    weights, result = run(Weights((-1.2, 1.0, -1.2), ridge=0), {"hook": valley})
    assert result.converged and result.steps < 80
    np.testing.assert_allclose(weights.tolist(), 1, atol=1e-7)


def test_adam_takes_the_steps_of_pytorchs():
    weights, _ = run(optimizer="adam", steps=30, learning_rate=0.1, validation=0)
    expected = Weights()
    optimizer = torch.optim.Adam(expected.parameters(), 0.1)
    for _ in range(30):
        optimizer.zero_grad()
        (Line(expected).loss(range(23)) + expected.penalty()).backward()
        optimizer.step()
    np.testing.assert_allclose(weights.tolist(), expected.tolist(), rtol=1e-10)


def test_minibatches_cover_each_pass_and_approach_the_solution():
    seen = []

    def note(target, pieces, loss):
        seen.extend([pieces] * loss.requires_grad)
        return loss

    weights, result = run(line={"hook": note}, steps=400, validation=0, **ADAM)
    assert result.loss == pytest.approx(np.square(result.rmse(0, "training")))
    assert max(map(len, seen)) == 5 and seen[:5] != seen[5:10]
    assert sorted(np.concatenate(seen[5:10])) == list(range(23))
    np.testing.assert_allclose(weights.tolist(), ridge_solution(Line(None).rows), atol=0.05)


def test_keep_best_returns_to_the_lowest_validation_loss(tmp_path):
    rows = Line(None).rows
    rows[:5, 3] /= 2  # so the validation loss is lowest half way
    options = {"line": {"rows": rows}, "optimizer": "adam", "learning_rate": 0.1}
    run(steps=25, output=tmp_path, **options)
    weights, result = run(steps=40, keep_best=True, output=tmp_path, resume=True, **options)
    assert 0 < result.kept_step == np.argmin(result.history["validation"]) < 25
    assert weights.tolist() == run(steps=result.kept_step, **options)[0].tolist()
    assert (tmp_path / "forcefield.xml").read_text() == repr(weights.tolist())


@pytest.mark.parametrize("options", [{"steps": 9}, {"steps": 13, **ADAM}])
@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_a_resumed_fit_equals_an_uninterrupted_one(options, ending, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    run(output=whole, **options)
    if ending:
        hook = after(9, lambda: signal.raise_signal(ending))
        with pytest.raises(KeyboardInterrupt if ending == signal.SIGINT else SystemExit):
            run(line={"hook": hook}, output=parts, **options)
    else:
        run(output=parts, **options | {"steps": 3})
    assert 0 < container.read(parts / CHECKPOINT, container.FIT)[0]["step"] < options["steps"]
    run(output=parts, resume=True, **options)
    for name in ("report.json", "report.md", "forcefield.xml"):
        assert contents(parts)[name] == contents(whole)[name]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"line": {"seed": 1}}, "the data or options of the target line differ"),
        ({"weights": Weights((0.0, 0.5, 0.0))}, "w of T1 starts at 0 there, and at 0.5 here"),
        ({"weights": Weights(ridge=0.02)}, "the penalty is .* a bound, prior or scale differs"),
        ({"line": {"hook": lambda _, __, loss: loss + 0.01}}, "the loss of line is .* force field"),
        ({"optimizer": "adam"}, "optimizer is lbfgs there, and adam here"),
        ({"seed": 3}, "seed is 0 there, and 3 here"),
        ({"steps": 2}, "has reached 3, got 2"),
        ({"resume": False}, "already exists: resume continues that fit, overwrite replaces"),
        ({"overwrite": True}, "give one of them"),
    ],
)
def test_another_fit_is_refused_and_nothing_is_lost(change, cause, tmp_path):
    run(output=tmp_path, steps=3)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=cause):
        run(**{"output": tmp_path, "resume": True} | change)
    assert contents(tmp_path) == before
    if weights := change.get("weights"):
        assert weights.tolist() == list(weights.start)


def test_damaged_missing_and_busy_folders(tmp_path):
    with pytest.raises(ValueError, match="there is no fit to continue"):
        run(output=tmp_path, resume=True)
    run(output=tmp_path, steps=2)
    with FitFolder(tmp_path).locked(), pytest.raises(ValueError, match="another fit is writing"):
        run(output=tmp_path, resume=True)
    (tmp_path / CHECKPOINT).write_bytes(contents(tmp_path)[CHECKPOINT][:-9])
    with pytest.raises(ValueError, match="truncated"):
        run(output=tmp_path, resume=True)
    assert run(output=tmp_path, overwrite=True, steps=1)[1].steps == 1


def cliff(target, pieces, loss):
    return loss * torch.nan if target.weights.values[2] > 1.3 else loss


def test_lbfgs_backs_away_from_a_loss_that_is_not_finite():
    met = []

    def hook(target, pieces, loss):
        x = target.weights.values
        met.append(x[0].item() >= 1)
        return -10 * x[0] - (1 - x[0]).log()

    weights, _ = run(Weights(ridge=0), {"hook": hook})
    assert any(met) and weights.tolist()[0] == pytest.approx(0.9)


def test_lbfgs_does_not_call_the_edge_of_a_cliff_a_minimum():
    with pytest.warns(UserWarning, match="short of a minimum.* the loss of line is not finite"):
        weights, result = run(line={"hook": cliff})
    assert not result.converged and weights.tolist()[2] == pytest.approx(1.3)


def test_adam_stops_at_the_last_finite_step_and_can_go_on(tmp_path):
    weights, options = Weights(), {"line": {"hook": cliff}, "optimizer": "adam", "output": tmp_path}
    with pytest.raises(ValueError, match=r"at step 2, the loss of line is not finite.* of step 1"):
        run(weights, learning_rate=1.0, **options)
    assert weights.tolist()[2] == pytest.approx(1.0)
    assert run(learning_rate=0.01, steps=5, resume=True, **options)[1].steps == 5


def test_a_start_that_is_not_finite_names_the_piece_and_replaces_nothing(tmp_path):
    def kink(target, pieces, loss):
        return loss + target.weights.values[0].sqrt() if 7 in pieces else loss

    run(output=tmp_path, steps=1)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="the gradient of line is not finite at piece 7"):
        run(line={"hook": kink}, output=tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "sgd"}, "optimizer must be lbfgs or adam"),
        ({"batch_size": 4}, "batch_size applies only to adam"),
        ({"steps": 2.5}, "steps must be an integer"),
        ({"validation": 1}, "validation must be a share"),
        ({"optimizer": "adam", "learning_rate": np.nan}, "learning_rate must be a positive"),
        ({"keep_best": True, "validation": 0}, "keep_best needs validation"),
        ({"resume": True}, "resume needs output"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_the_report_shows_the_result(tmp_path):
    weights, result = run(output=tmp_path, progress=True)
    record = json.loads((tmp_path / "report.json").read_text())
    assert [row["value"] for row in record["parameters"]] == weights.tolist()
    assert record["errors"][1]["after"]["rmse"] == result.rmse("line")[1]
    text = (tmp_path / "report.md").read_text()
    assert f"{result.rmse('line')[1]:.4g}" in text and "sample size" in text
    loss, parity = draw(result).axes
    np.testing.assert_array_equal(loss.lines[0].get_ydata(), result.history["training"])
    assert sorted(parity.lines[2].get_xdata()) == sorted(Line(None).rows[:5, 3])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_the_losses(capfd, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0)
    monkeypatch.setattr(progress, "_REDRAW", 0)
    run(steps=4, progress=True)
    shown = capfd.readouterr().err
    assert re.search(r" 50%.* step 2, loss [\d.]+, validation [\d.]+", shown)
    assert ("\r" in shown) == is_terminal
