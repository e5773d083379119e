"""Compiles and links a term, for the instruction set in use alone."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ..ops.backend import backends
from . import cache, diagnostics, slips, sources, toolchain
from .description import Description
from .toolchain import CSRC, CompileError

# Without these, a compiler only warns of code that would give wrong numbers.
_STRICT, _NVCC_STRICT = "-Werror=return-type", "-Werror=cross-execution-space-call"
# Otherwise GCC copies a number through memory once its tangents fill a few registers.
_GCC_KEEPS_REGISTERS = "--param=sra-max-scalarization-size-Ospeed=65536"
# The drivers round by adding and subtracting a constant, and test for NaN.
_FAST_MATH = re.compile(r"#define __(FAST_MATH|ASSOCIATIVE_MATH|FINITE_MATH_ONLY)__ 1")


class _Piece(NamedTuple):
    file: str
    text: str
    words: list[str]

    @property
    def output(self) -> str:
        return self.file + ".o"


class Build:
    """Making one compiles nothing. `operator` and `library` are named for all their inputs."""

    def __init__(self, term: Description, header: Path, level: str, verbose: bool) -> None:
        if not (CSRC / "common" / "kit").is_dir():
            raise CompileError(f"this installation of torchff lacks its headers, in {CSRC}")
        self._term, self._header, self._verbose = term, header, verbose
        program, *rest = toolchain.compiler_words()
        self._compiler = [os.path.abspath(shutil.which(program) or program), *rest]
        includes = [f"-I{CSRC}", *toolchain.torch_includes()]
        self._common = [*self._compiler, *toolchain.COMPILE_FLAGS, _STRICT, *includes]
        self._common += ["-ftabstop=1", *_words("CXXFLAGS")]  # so that columns count characters
        isa = level if level in toolchain.X86_INSTRUCTION_SETS else "baseline"
        self._cpu = [*self._common, f"-DTORCHFF_ISA={isa}", *toolchain.X86_INSTRUCTION_SETS[isa]]
        version = toolchain.ask(*self._compiler, "--version")
        self._cpu += [] if "clang" in version else [_GCC_KEEPS_REGISTERS]
        self._link = [*toolchain.torch_link_words(stays_here=True), *_words("LDFLAGS")]
        self._cuda: list[str] = []
        # A term's CUDA kernels rely on torchff's own, for lists and for reports of bad input.
        useful = "cuda" in backends() or os.environ.get("TORCHFF_CUDA")
        if nvcc := toolchain.find_nvcc() if useful else None:
            self._cuda = [*toolchain.nvcc_words(nvcc), _NVCC_STRICT, *includes]
            self._link += toolchain.cuda_link_words(nvcc)
        self.devices = ("cpu", "cuda") if nvcc else ("cpu",)

        files = sorted(path for path in (CSRC / "common").rglob("*") if path.is_file())
        shared = cache.digest(version, self._common, [path.read_bytes() for path in files])
        self._runtime = cache.folder() / f"runtime_{shared}.o"
        self._log = cache.folder() / f"{term.name}_{cache.digest(header, term)}.log"
        self._ours = [CSRC, toolchain.torch_directory()]
        self._expanded = self._expand()
        if _FAST_MATH.search(self._expanded):
            raise CompileError(
                "a term's numbers would be wrong with -ffast-math, -Ofast or their like: take that"
                " flag out of CXXFLAGS or CXX"
            )
        texts = [sources.kernels(term, "", "", device, ["float"]) for device in self.devices]
        words = [self._cpu, self._link, self._cuda, nvcc and toolchain.ask(nvcc, "--version")]
        key = cache.digest(shared, words, texts, self._expanded)
        self.operator = f"extension_{term.name}_{key}"
        self.library = cache.folder() / f"{self.operator}.so"

    def ensure(self) -> None:
        if not self.library.exists():
            with cache.turn(self.library), cache.workshop() as work:
                if not self.library.exists():
                    self._make(work)

    def _expand(self) -> str:
        """The header with all that it includes, and the macros that the compiler starts with."""
        text = os.fsdecode(self._header.read_bytes())
        # A branch that is left out here may be taken by nvcc, or after torchff's own headers.
        return self._preprocess("-P", "-dD") + text * bool(re.search(r"#\s*if", text))

    def _preprocess(self, *flags: str) -> str:
        command = [*self._cpu, "-E", *flags, "-xc++", "-"]
        return self._run(command, None, sources.include(self._header))

    def _make(self, work: Path) -> None:
        trial = sources.formula(self._term, self._header) + sources.trial(self._term)
        self._run([*self._cpu, "-fsyntax-only", "-xc++", "-"], work, trial)
        if found := slips.find(self._preprocess(), self._term, self._ours):
            raise CompileError("\n".join(found))

        pieces, runtime = self._pieces(), self._runtime_piece()
        is_first = not self._runtime.exists()
        pool = ThreadPoolExecutor(self._jobs())
        try:
            list(pool.map(lambda each: self._compile(each, work), pieces + [runtime] * is_first))
        finally:
            pool.shutdown(cancel_futures=True)
        if is_first:
            cache.publish(work / runtime.output, self._runtime)
        objects = [str(self._runtime), *(each.output for each in pieces)]
        self._run([*self._compiler, *objects, *self._link, "-o", "term.so"], work)
        if self._expand() != self._expanded:
            raise CompileError(f"{self._header} changed while it was compiled: load it again")
        cache.publish(work / "term.so", self.library)

    @staticmethod
    def _jobs() -> int:
        return max(toolchain.job_count(), 1)

    def _pieces(self) -> list[_Piece]:
        def piece(device: str, file: str, reals: list[str], words: list[str]) -> _Piece:
            text = sources.kernels(self._term, self._header, self.operator, device, reals)
            return _Piece(file, text, words)

        both = ["float", "double"]
        # Each piece reads torch's headers again, which pays only if they run side by side.
        shares = [both] if self._jobs() == 1 else [[real] for real in both]
        pieces = [piece("cpu", f"{reals[0]}.cpp", reals, self._cpu) for reals in shares]
        return [piece("cuda", "cuda.cu", both, self._cuda), *pieces] if self._cuda else pieces

    def _runtime_piece(self) -> _Piece:
        # A library for Windows must be linked to Python, which its real header sees to.
        python = (
            sysconfig.get_path("include") if toolchain.WINDOWS else CSRC / "common/kit/no_python"
        )
        return _Piece("runtime.cpp", sources.runtime(), [*self._common, f"-I{python}"])

    def _compile(self, piece: _Piece, work: Path) -> None:
        (work / piece.file).write_bytes(os.fsencode(piece.text))
        # Outside its depend mode, ccache would see only the device's side of __CUDA_ARCH__.
        launcher = [] if piece.words is self._cuda else toolchain.launcher_words()
        self._run([*launcher, *piece.words, "-c", piece.file, "-o", piece.output], work)

    def _run(self, command: Sequence[str], work: Path | None, given: str = "") -> str:
        if self._verbose and work:
            print(shlex.join(command), file=sys.stderr)
        # In English and ASCII, so that the errors can be read.
        variables = {**os.environ, "LC_ALL": "C"}
        result = subprocess.run(
            command, input=os.fsencode(given), cwd=work, env=variables, capture_output=True
        )
        said = result.stderr.decode(errors="replace")
        if result.returncode != 0:
            raise self._failure(command, said or f"{command[0]} ended with {result.returncode}")
        if self._verbose and work:
            print(said, end="", file=sys.stderr)
        return os.fsdecode(result.stdout)

    def _failure(self, command: Sequence[str], said: str) -> CompileError:
        with cache.workshop() as work:
            (work / "log").write_bytes(os.fsencode(f"{shlex.join(command)}\n") + said.encode())
            cache.publish(work / "log", self._log)
        summary = diagnostics.summary(said, self._term, self._header, self._ours)
        return CompileError(f"{summary}\nThe compiler's full output is in {self._log}", self._log)


def _words(variable: str) -> list[str]:
    """The compiler runs in another folder, so that ccache sees the same file names each time."""
    words = toolchain.environment_words(variable)
    for place, word in enumerate(words):
        if place and words[place - 1] in ("-I", "-L", "-isystem", "-iquote"):
            words[place] = os.path.abspath(word)
        elif word[:2] in ("-I", "-L") and word[2:]:
            words[place] = word[:2] + os.path.abspath(word[2:])
    return words
