"""`make gpu-check`: builds for the visible card, then tests, sanitizes, replays and times there.

It needs torch, nvcc, Ninja and pytest, and installs nothing. A stage that fails or runs out of time
does not stop the others. Logs go to $OUT, or else to build/gpu/logs.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from cuda_build import ROOT, build_command, environment

FOLDER = ROOT / "build" / "gpu"
LOGS = Path(os.environ.get("OUT") or FOLDER / "logs").resolve()
DEVICE = "cuda"
TESTS = ("tests/ops", "tests/terms", "tests/md", "tests/gpu")
BENCHMARK_SECONDS = 130  # of the whole, kept from the checks

_running: set[int] = set()


class Job(NamedTuple):
    name: str
    command: list[str]
    variables: dict[str, str]
    expected: str = ""  # a pattern that the log must hold


class Outcome(NamedTuple):
    name: str
    verdict: str
    seconds: float
    lines: list[str]


def build() -> list[Job]:
    flags = f"-lineinfo {os.environ.get('NVCCFLAGS', '')}"  # so that a fault names its line
    return [
        Job("build", build_command(FOLDER), {"TORCH_CUDA_ARCH_LIST": "native", "NVCCFLAGS": flags})
    ]


def tests() -> list[Job]:
    gibibytes = torch.cuda.get_device_properties(0).total_memory >> 30
    shards = max(1, min(8, (os.cpu_count() or 1) // 2, gibibytes // 4))
    command = [sys.executable, "-m", "pytest", *(str(ROOT / folder) for folder in TESTS), "-q"]
    command += [f"--device={DEVICE}", "--tb=short", "--durations=5", "-p", "no:cacheprovider"]
    # Whatever plugins are installed here are not the suite's.
    variables = {"OMP_NUM_THREADS": "2", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return [
        Job(f"tests-{k}", [*command, "-p", "pytest_shard", f"--shard={k}/{shards}"], variables)
        for k in range(1, shards + 1)
    ]


def sanitizer() -> list[Job]:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    program = shutil.which("compute-sanitizer") or str(toolkit / "bin" / "compute-sanitizer")
    # Libraries probe the driver with calls that are meant to fail, and their kernels are not ours.
    options = ["--error-exitcode", "1", "--report-api-errors", "no", "--print-limit", "20"]
    options += ["--kernel-name", "kns=torchff"]
    cases = [sys.executable, "-m", "devices.small_cases", DEVICE]
    # In the cache's large blocks, an access past the end of a tensor would go unseen.
    variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "OMP_NUM_THREADS": "1"}
    return [
        Job(tool, [program, "--tool", tool, *options, *cases], variables, r"SUMMARY: 0 ")
        for tool in ("memcheck", "racecheck", "synccheck")
    ]


def graph() -> list[Job]:
    return [Job("graph", [sys.executable, "-m", "check_replay"], {"OMP_NUM_THREADS": "2"})]


def benchmark() -> list[Job]:
    return [Job("benchmark", [sys.executable, str(ROOT / "benchmarks" / "gpu.py")], {})]


CHECKS: dict[str, Callable[[], list[Job]]] = {
    "tests": tests,
    "sanitizer": sanitizer,
    "graph": graph,
}


def run(job: Job, deadline: float) -> Outcome:
    start, log = time.monotonic(), LOGS / f"{job.name}.log"
    with log.open("w") as stream:
        try:
            process = subprocess.Popen(
                job.command,
                cwd=FOLDER,
                env=environment(FOLDER, **job.variables),
                stdout=stream,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return Outcome(job.name, "FAILED", 0.0, [str(error)])
        _running.add(process.pid)
        try:
            verdict = "FAILED" if process.wait(max(deadline - start, 0)) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            verdict = "TIMED OUT"
        _running.discard(process.pid)
    text = log.read_text(errors="replace")
    if verdict == "passed" and not re.search(job.expected, text):
        verdict = "FAILED"
    return Outcome(job.name, verdict, time.monotonic() - start, text.splitlines())


def run_together(jobs: list[Job], deadline: float) -> list[Outcome]:
    print(f"Running {', '.join(job.name for job in jobs)}", flush=True)
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            outcomes = list(pool.map(lambda job: run(job, deadline), jobs))
        finally:  # Ctrl-C does not reach other sessions
            for group in list(_running):
                os.killpg(group, signal.SIGKILL)
    for name, verdict, _, lines in outcomes:
        if name == "benchmark":
            print("", *lines, sep="\n", flush=True)
        elif verdict != "passed":
            print(f"\n{name}: {verdict}", *(line[:200] for line in lines[-25:]), sep="\n")
    return outcomes


def main() -> int:
    stages = [*CHECKS, "benchmark"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(stages)} (default: all)")
    parser.add_argument("--seconds", type=float, default=570, help="for the whole (default: 570)")
    options = parser.parse_args()
    chosen, deadline = options.stages or stages, time.monotonic() + options.seconds
    if unknown := set(chosen) - set(stages):
        parser.error(f"stages must be among {', '.join(stages)}, got {', '.join(unknown)}")
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA card; `make cuda-check` needs none")
    # Without it, some versions of torch refuse matrix products in deterministic mode.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    for folder in (FOLDER, LOGS):
        folder.mkdir(parents=True, exist_ok=True)

    outcomes = run_together(build(), deadline)
    if outcomes[0].verdict == "passed":
        reserved = BENCHMARK_SECONDS if "benchmark" in chosen else 0
        if jobs := [job for name in CHECKS if name in chosen for job in CHECKS[name]()]:
            outcomes += run_together(jobs, deadline - reserved)
        if "benchmark" in chosen:  # with the card and the cores to itself
            outcomes += run_together(benchmark(), deadline)

    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}; logs in {LOGS}")
    for name, verdict, seconds, lines in outcomes:
        last = "" if name in ("build", "benchmark") else "".join(lines[-1:]).strip("= ")
        print(f"{name:11}{verdict:10}{seconds:5.0f} s  {last[:70]}")
    return 0 if all(outcome.verdict == "passed" for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
