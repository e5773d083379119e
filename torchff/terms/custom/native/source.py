"""The C++ of a kernel: a struct that gives a formula's energy and first derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....expressions.cpp import INFINITY, statements
from ....expressions.differentiate import gradient
from ....expressions.tree import Call, Name, Node, Number, replace, walk

STRUCT = "Expression"
DISTANCE = Name("r")
_MEASURES = {"@angle": "Angle::measure", "@dihedral": "Dihedral::measure", "@square": None}


def link(place: int) -> Node:
    """The vector from that atom of a row to the next."""
    return Name(f"link {place}")


def number(place: int) -> Node:
    return Name(f"number {place}")


def width(source: str) -> int:
    """How many numbers a parameter gives. One that is not combined gives a pair two."""
    return 2 if source in ("atom", "ordered") else 1


class Program(NamedTuple):
    """All that a kernel depends on. Its formula has none of the user's names."""

    energy: Node  # of the numbers, and of DISTANCE or measures of the links
    sources: tuple[str, ...]  # of the operator's parameters, as `torchff.extend.load` names them
    links: int = 0  # none for a pair formula

    def numbers(self) -> list[Node]:
        return [number(k) for k in range(sum(map(width, self.sources)))]

    def inputs(self) -> list[Node]:
        return [*([link(k) for k in range(self.links)] or [DISTANCE]), *self.numbers()]

    def source(self) -> str:
        if self.links:
            result, body = "N", self._listed_body()
            arguments = "const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp"
        else:
            result, body = "Radial<N>", self._pair_body()
            arguments = "const Separation<N>& s, const N* p, N* dp"
        return "\n".join(
            [
                f"struct {STRUCT} {{",
                f"  static constexpr int kParameters = {len(self.numbers())};",
                "  template <class N>",
                f"  TORCHFF_INLINE {result} operator()({arguments}) const {{",
                *(f"    {line}" for line in body),
                "  }",
                "};\n",
            ]
        )

    def _differentiated(
        self, energy: Node, coordinates: Sequence[Node], given: dict[Node, str]
    ) -> tuple[list[str], str, list[str]]:
        """Lines that also fill `dp`, and the code for the energy and each coordinate's slope."""
        numbers = self.numbers()
        given = given | {each: f"p[{k}]" for k, each in enumerate(numbers)}
        roots = gradient(energy, [*numbers, *coordinates])
        lines, (value, *slopes) = statements(roots, given, None if self.links else DISTANCE)
        lines += [f"dp[{k}] = {slopes[k]};" for k in range(len(numbers))]
        return lines, value, slopes[len(numbers) :]

    def _pair_body(self) -> list[str]:
        given = {
            DISTANCE: "s.r",
            Call("*", (DISTANCE, DISTANCE)): "s.r2",
            Call("/", (Number(1), DISTANCE)): "inverse",
        }
        lines, energy, (slope,) = self._differentiated(self.energy, [DISTANCE], given)
        return [
            "const auto apart = s.r2 > N(0.0);",
            f"[[maybe_unused]] const N inverse = select(apart, s.inverse_r, {INFINITY});",
            *lines,
            f"return {{{energy}, keep(apart, {slope} * s.inverse_r)}};",
        ]

    def _listed_body(self) -> list[str]:
        measures = [n for n in walk(self.energy) if isinstance(n, Call) and n.function in _MEASURES]
        places = {link(k): k for k in range(self.links)}
        variables: list[Node] = [Name(f"measure {m}") for m in range(len(measures))]
        lines, energy, slopes = self._differentiated(
            replace(self.energy, dict(zip(measures, variables, strict=True))),
            variables,
            {each: f"g{m}" for m, each in enumerate(variables)},
        )
        before = []
        after = [f"d_links[{k}] = {{N(0.0), N(0.0), N(0.0)}};" for k in range(self.links)]
        for m, node in enumerate(measures):
            # An argument is a link, or the negation of one.
            used = [("-" * len(a.arguments), places[walk(a)[0]]) for a in node.arguments]
            vectors = ", ".join(f"{sign}links[{k}]" for sign, k in used)
            before.append(f"const Vec3<N> v{m}[] = {{{vectors}}};")
            if function := _MEASURES[node.function]:
                before.append(f"Vec3<N> d{m}[{len(used)}];")
                before.append(f"const N g{m} = {function}(v{m}, d{m});")
            else:
                before.append(f"const Vec3<N> d{m}[] = {{v{m}[0] + v{m}[0]}};")
                before.append(f"const N g{m} = squared_norm(v{m}[0]);")
            for n, (sign, k) in enumerate(used):
                after.append(f"d_links[{k}] {sign or '+'}= d{m}[{n}] * {slopes[m]};")
        return [*before, *lines, *after, f"return {energy};"]
