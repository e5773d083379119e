"""The few lines of C++ that join a user's header to the drivers. csrc/common/kit has the rest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import toolchain
from .description import PAIR_SOURCES, Description

_COORDINATES = {"bond": "Length", "angle": "Angle", "torsion": "Dihedral"}
_OPEN, _CLOSE = "namespace torchff::TORCHFF_ISA::kit {\n", "}\n"

_CALLS_ENERGY = """struct TorchffFormula {
  template <class... Arguments>
  TORCHFF_INLINE auto operator()(const Arguments&... arguments) const {
    return ::energy(arguments...);
  }
};
"""


def include(header: Path | str) -> str:
    if any(character in str(header) for character in '"\n\r'):
        raise ValueError(f"a header's path must hold no quote or line break, got {str(header)!r}")
    return f'#include "{Path(header).as_posix()}"\n'


def formula(term: Description, header: Path | str) -> str:
    """Defines kit::Formula: a pair formula, or a listed term."""
    count = len(term.numbers)
    if term.formula is not None:
        made = f"Written<::TorchffFormula, {count}, {term.atoms}>"
    elif term.kind == "vectors":
        made = f"DerivedLinks<::TorchffFormula, {term.atoms}, {count}>"
    else:
        made = f"{'DerivedPair' if term.is_pair else 'Derived'}<::TorchffFormula, {count}>"
    if term.kind in _COORDINATES:
        made = f"Bonded<{_COORDINATES[term.kind]}, {made}>"
    return (
        '#include "common/kit/formulas.h"\n'
        "using namespace torchff::TORCHFF_ISA;\n"
        + include(header)
        + (f"using TorchffFormula = ::{term.formula};\n" if term.formula else _CALLS_ENERGY)
        + f"{_OPEN}using Formula = {made};\n{_CLOSE}"
    )


def trial(term: Description) -> str:
    """Follows `formula`, and instantiates it for one number type."""
    listed = "ListedPair<double, Formula>" if term.is_pair else "Formula"
    return f"{_OPEN}auto* trial = try_out<{listed}>;\n{_CLOSE}"


def kernels(
    term: Description, header: Path | str, operator: str, device: str, reals: Sequence[str]
) -> str:
    """Those for `reals` on "cpu" or "cuda". The file that has float registers them all."""
    driver = "clustered" if term.is_pair else "listed"
    names = ", ".join(f'"{name}"' for name in term.numbers)
    if term.is_pair:
        sources = (each for source in term.parameters.values() for each in PAIR_SOURCES[source])
        bound = ", ".join(f"Source::{each}" for each in sources)
        arguments = f"interaction<{bound}>(Formula(), {{{names}}})"
    else:
        arguments = f'Formula(), "rows", {{{names}}}'
    text = (
        f'#include "common/{device}/{driver}.h"\n#include "common/kit/operator.h"\n'
        + ('#include "common/kit/pack_functions.h"\n' if device == "cpu" else "")
        + formula(term, header)
        + f"""{_OPEN}struct Term {{
  static constexpr EnergyOperator kOperator{{"{operator}", "{term.arguments}"}};
  template <class T>
  static void sum(const Call& call, Results& results) {{
    {driver}<T>(call, results, {arguments});
  }}
}};
"""
    )
    for real in ("float", "double"):
        elsewhere = "" if real in reals else "extern "
        text += f"{elsewhere}template void sum_in<Term, {real}>(const Call&, Results&);\n"
    if "float" in reals:
        schemas = "register_schemas<Term>(), " if device == "cpu" else ""
        registers = f'{schemas}register_on<Term>("{device.upper()}")'
        text += f"[[maybe_unused]] static const bool kRegistered = ({registers}, true);\n"
    return text + _CLOSE


def runtime() -> str:
    """What every term links to. As one file, it reads torch's headers once."""
    names = [path.relative_to(toolchain.CSRC).as_posix() for path in toolchain.common_sources()]
    return "".join(include(name) for name in [*names, "common/python_errors.h"])
