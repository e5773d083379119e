"""Runs the trials in a child process, so that a crash or a hang is reported with its case.

    cd tests && python -m soundness.hostile_runner --trials 1000 --seed 5 [PATTERN]

It prints a line for each finding. `--first N --trials 1` repeats trial N of the operators chosen.
"""

import argparse
import json
import mmap
import os
import re
import resource
import signal
import sys
import traceback
from collections import Counter

import torch
from soundness.hostile_samples import SAMPLES, add
from soundness.hostile_trials import Finding, Trial

# AddressSanitizer reserves terabytes of addresses, and has a limit of its own.
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
MOST_BYTES = 3 << 30
MOST_CPU_SECONDS = 60 if SANITIZED else 3


def plant_faults():
    """Operators that the trials must find fault with."""

    def hang(x):
        signal.setitimer(signal.ITIMER_PROF, 0.01)  # not to wait for the usual limit
        while True:
            pass

    faults = {
        "crash": lambda x: os.abort(),
        "hang": hang,
        "hoard": lambda x: torch.empty(2 * MOST_BYTES, dtype=torch.uint8),
        "mumble": lambda x: int("?"),
        "wander": lambda x: torch.rand(1),
    }
    library = torch.library.Library("planted", "DEF")
    for name, kernel in faults.items():
        library.define(f"{name}(float x) -> Tensor")
        library.impl(name, kernel, "CompositeExplicitAutograd")
        add(f"planted::{name}", lambda _: {"x": 1.0})
    return library


def report(**fields):
    print(json.dumps(fields), flush=True)


def run_from(start, plan, seed, progress):
    """In the child. `progress` tells the parent what it was doing when it died."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    passes = Counter()
    for place, (name, number) in enumerate(plan[start:], start):
        # The timer counts CPU time, so a busy machine does not trip it. Its signal is fatal.
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        progress[:] = json.dumps([place, "its sample"]).encode().ljust(len(progress))
        trial = Trial(name, seed, number)
        progress[:] = json.dumps([place, str(trial)]).encode().ljust(len(progress))
        try:
            passes[trial.run()] += 1
        except Finding as finding:
            report(operator=name, trial=number, case=str(trial), finding=str(finding))
        if place + 1 == len(plan) or plan[place + 1][0] != name:
            report(operator=name, passes=passes)
            passes.clear()


def supervise(plan, seed):
    progress, start = mmap.mmap(-1, 256), 0
    while start < len(plan):
        if (child := os.fork()) == 0:
            try:
                run_from(start, plan, seed, progress)
            except BaseException:
                traceback.print_exc()
                os._exit(2)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            return
        place, case = json.loads(progress[:])
        (name, number), start = plan[place], place + 1
        finding = "it hung" if status == -signal.SIGPROF else f"it crashed with status {status}"
        report(operator=name, trial=number, case=case, finding=finding)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the operators' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--trials", type=int, default=100, help="for each operator")
    parser.add_argument("--planted", action="store_true", help="add some faulty operators")
    options = parser.parse_args()
    names = [name for name in SAMPLES if re.search(options.pattern, name)]
    numbers = range(options.first, options.first + options.trials)
    plan = [(name, number) for name in names for number in numbers]
    if options.planted:
        _library = plant_faults()
        plan = [(name, 0) for name in SAMPLES if name.startswith("planted::")] + plan
    supervise(plan, options.seed)


if __name__ == "__main__":
    sys.exit(main())
