"""From a header to an operator with all its rules."""

from __future__ import annotations

import contextlib
import inspect
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..ops import _rules
from ..ops.backend import backends, simd_level
from ..terms import Term
from . import cache, references, terms
from .building import Build
from .description import Description, default_name, describe
from .references import Formula
from .toolchain import CompileError

# A library cannot be unloaded, and an operator cannot be registered twice.
_LOADED: dict[str, Extension] = {}
_REFERENCES: dict[str, Formula] = {}  # the last that was given for each
_LOCK = threading.RLock()


class Extension:
    """A compiled term, as `load` returns it.

    `name`, `kind`, `atoms` (in a row), `parameters` (the source of each) and `reference` say what
    it is. `operator` is its energy in `torch.ops.torchff`, under `operator_name`. `library` is the
    compiled file, which has kernels for `devices`.
    """

    def __init__(
        self, term: Description, build: Build, identity: str, reference: Formula | None
    ) -> None:
        self.name, self.kind, self.atoms = term.name, term.kind, term.atoms
        self.parameters, self.reference = dict(term.parameters), reference
        self.operator_name, self.library, self.devices = (
            build.operator,
            build.library,
            build.devices,
        )
        self.operator = getattr(torch.ops.torchff, build.operator)
        self._twin = getattr(torch.ops.torchff, f"{build.operator}_and_gradients")
        self._description, self._identity = term, identity

    def term(self, *atoms: Any, **values: Any) -> Term:
        """A term for a `Model`, with the parameters' values given by name.

        A pair term is `term(atom_types=None, *, cutoff=None, exclusions=(), skin=None,
        periodic=None, dtype=None, **values)`, and any other is `term(atoms, *, periodic=None,
        dtype=None, **values)`. The options mean what they do for the built-in terms.
        """
        kind = terms.CompiledPairs if self.kind == "pair" else terms.CompiledBonded
        return kind(self, *atoms, **values)

    def reference_energy(self, *arguments: Any) -> Tensor:
        """What `operator` gives for these arguments, but from `reference`."""
        one_system = references.for_one_system(self._description, self.reference)
        return _rules.LAYOUTS[self.operator_name].over_systems(one_system)(*arguments)

    def __deepcopy__(self, _: Any) -> Extension:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_loaded, (self.name, self.operator_name, self._identity)

    def __repr__(self) -> str:
        return f"<Extension {self.name}: {self.kind} with {', '.join(self.parameters)}>"


def _find_loaded(name: str, operator: str, identity: str) -> Extension:
    """A pickle holds no code, so reading one never compiles. Another machine's build of the same
    header has another operator."""
    alike = [each for each in _LOADED.values() if each._identity == identity]
    if not alike:
        raise RuntimeError(
            f"this file holds the compiled term {name}: call torchff.extend.load first, with the"
            " same header and arguments"
        )
    return _LOADED.get(operator, alike[-1])


def load(
    header: str | os.PathLike[str],
    *,
    kind: str,
    parameters: Sequence[str] | Mapping[str, str],
    atoms: int | None = None,
    name: str | None = None,
    reference: Formula | None = None,
    formula: str | None = None,
    verbose: bool = False,
) -> Extension:
    """Compiles the function `energy` in a C++ header, or finds it in the cache.

    `kind` is "pair", "bond", "angle", "torsion", or "vectors" for a row of `atoms` atoms.
    `parameters` names the arguments of `energy` that follow the geometry, in order. They are tables
    of types for a pair, and otherwise values for each row, unless a dict gives other sources.
    `name` defaults to the header's. `reference` is the same function in PyTorch, for other devices
    and third derivatives. `formula` names a struct with derivatives of its own, to use in place of
    `energy`. `verbose` shows the compiler's commands and warnings.

    Raises `CompileError`, which leads with the header's faulty line.
    """
    path = Path(header).expanduser().absolute()
    name = default_name(path.stem) if name is None else name
    term = describe(name, kind, parameters, atoms, formula)
    terms.check_names(term.parameters)
    if reference is not None:
        _check_reference(reference, term)
    identity = cache.digest(term, path.read_bytes())
    build = Build(term, path, simd_level(), verbose)
    if build.operator not in _LOADED:
        build.ensure()
    with _LOCK:
        if build.operator not in _LOADED:
            _open(build.library)
            _register(build.operator, term)
            if "cuda" in backends() and "cuda" not in build.devices:
                _refuse_cuda(build.operator, term)
        if reference is not None:
            _REFERENCES[build.operator] = reference
        known = _LOADED.get(build.operator)
        if known is None or known.reference is not reference:
            _LOADED[build.operator] = Extension(term, build, identity, reference)
        return _LOADED[build.operator]


def load_source(text: str, *, name: str, **options: Any) -> Extension:
    """`load` for a header that a program has written. The cache keeps it, for errors to cite."""
    return load(cache.keep_text(f"source_{cache.digest(text)}.h", text), name=name, **options)


def _check_reference(reference: Formula, term: Description) -> None:
    if not callable(reference):
        raise ValueError(f"reference must be a function or None, got {reference!r}")
    arguments: list[str] = []
    with contextlib.suppress(ValueError):  # a built-in function may have no signature
        arguments += inspect.signature(reference).parameters
    if objection := term.misplaced(arguments):
        raise ValueError(f"reference {objection}")


def _open(library: Path) -> None:
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        raise CompileError(
            f"{library} does not load ({error.__cause__ or error}): delete it to compile it again"
        ) from None


def _register(operator: str, term: Description) -> None:
    def reference(*arguments: Any) -> Tensor:
        return references.for_one_system(term, _REFERENCES.get(operator))(*arguments)

    others = {name: 1 for name in term.parameters if name not in term.tables}
    per_atom, per_row = (others, None) if term.is_pair else (None, others)
    _rules.register_energy(
        operator, reference, tables=term.tables, per_atom=per_atom, per_row=per_row
    )


def _refuse_cuda(operator: str, term: Description) -> None:
    """The error for other operators would blame torchff's own build."""

    def refuse(*_: Any) -> None:
        raise RuntimeError(
            f"the term {term.name} was compiled for the CPU only, but got CUDA tensors: start again"
            " with nvcc on the PATH or under CUDA_HOME, and TORCHFF_CUDA=1"
        )

    for form in ("{}", "{}_and_gradients", "{}_tangents", "_{}_add_gradient"):
        _rules._library.impl(form.format(operator), refuse, "CUDA")
