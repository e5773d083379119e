"""What torchrun starts in test_fit_command.py: command lines, then fits that go wrong."""

import json
import os
import signal
import sys
from pathlib import Path

from fit.toy_fits import Line, Weights, after

from torchff.cli import main
from torchff.fit import fit

rank = int(os.environ["RANK"])
for flags in sys.argv[2:]:
    assert main(["fit", sys.argv[1], *flags.split()]) == 0


def outcome(line, **options):
    weights = Weights()
    try:
        fit(weights, Line(weights, **line), progress=False, plot=False, **{"steps": 6} | options)
    except (Exception, KeyboardInterrupt) as error:
        return f"{type(error).__name__}: {error}"
    return weights.tolist()


def on_the_second(action):
    return {"hook": after(7, action) if rank else None}


pieces = set()
outcome({"hook": lambda _, own, loss: pieces.update(own) or loss}, validation=0)
outcomes = {
    "pieces": list(pieces),
    "failure": outcome(on_the_second(lambda: 1 / 0)),
    "data": outcome({"seed": rank}),
    "signal": outcome(
        on_the_second(lambda: signal.raise_signal(signal.SIGINT)), output=f"toy{rank}"
    ),
    "resumed": outcome({}, output=f"toy{rank}", resume=True),
    "alone": outcome({}, distributed=False),
}
Path(f"rank{rank}.json").write_text(json.dumps(outcomes))

# It leaves without a word, and with a status that does not make torchrun end the other.
Path("abandoned.txt").write_text(outcome(on_the_second(lambda: os._exit(0))))
