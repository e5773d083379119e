import json
from types import SimpleNamespace

import pytest
import torch

from torchff import ops
from torchff.cli import main


@pytest.mark.parametrize(
    ("device", "message"),
    [("gpu", "must name a PyTorch device, got 'gpu'"), ("cuda:99", "got cuda:99"), ("meta", "cpu")],
)
def test_a_device_that_is_not_there(device, message, capsys):
    assert main(["energy", "--device", device]) != 0
    printed, complaints = capsys.readouterr()
    assert (printed, complaints.count("\n")) == ("", 1)
    assert message in complaints


def test_an_error_that_the_device_flagged_is_one_line(monkeypatch, capsys):
    def flagged(device):
        raise ValueError("box must hold independent lattice vectors")

    monkeypatch.setattr(ops, "check_device", flagged)
    assert main(["energy", "--repeats", "1", "--device", "cpu"]) == 1
    line = "torchff: error: the water box: box must hold independent lattice vectors\n"
    assert capsys.readouterr() == ("", line)


def test_info_shows_the_cards(monkeypatch, capsys):
    card = SimpleNamespace(name="Made-up card", major=9, minor=0, total_memory=80 * 2**30)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    assert main(["info"]) == 0
    assert "cuda:0     Made-up card, compute capability 9.0, 80 GiB" in capsys.readouterr().out
    assert main(["info", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["cards"][0]["capability"] == "9.0"


@pytest.mark.parametrize("device", [None, "cpu", "cuda"])
def test_a_check_with_nothing_to_report(device):
    assert ops.check_device(device) is None
