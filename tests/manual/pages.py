"""Finds the fenced blocks of the manual. docs/internals.md explains their marks."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

PYTHON = {"python", "py"}
SHELL = {"sh", "bash", "shell", "console"}
MARKS = {"needs", "file", "source", "output", "append", "parse only"}

_FENCE = re.compile(
    r"(?P<marks>(?:^ *<!--.*-->\n)*)"
    r"^ *(?P<fence>```+|~~~+) *(?P<language>[\w+-]*).*\n(?P<text>(?:.*\n)*?) *(?P=fence)$",
    re.MULTILINE,
)
_COMMAND = re.compile(r"^(?:\$ )?(?:(?P<launcher>.* -m )|\S*/)?torchff (?P<rest>.*)", re.MULTILINE)
_GAP = re.compile(r"((//|#) ?)?\.\.\.")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # of the opening fence
    language: str
    text: str
    marks: dict

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def needs(self):
        return self.marks.get("needs", "").replace(",", " ").split()

    def commands(self):
        """The arguments of each `torchff` line, and whether it must only be parsed."""
        if self.language not in SHELL:
            return []
        return [
            (
                shlex.split(line["rest"], comments=True),
                "parse only" in self.marks or line["launcher"],
            )
            for line in _COMMAND.finditer(self.text.replace("\\\n", " "))
        ]

    def is_checked(self):
        return bool(self.language in PYTHON or self.marks or self.commands())


def read_blocks(page):
    text, blocks = page.read_text(encoding="utf-8"), []
    for found in _FENCE.finditer(text):
        line = text.count("\n", 0, found.start("fence")) + 1
        comments = (each.partition(":") for each in re.findall("<!--(.*)-->", found["marks"]))
        marks = {name.strip(): value.strip() for name, _, value in comments}
        if unknown := marks.keys() - MARKS:
            raise ValueError(f"{page.name}:{line} has the unknown marks {sorted(unknown)}")
        if not found["language"]:
            raise ValueError(f"{page.name}:{line} names no language: use `text` if it has none")
        blocks.append(Block(page, line, found["language"], textwrap.dedent(found["text"]), marks))
    return blocks


def first_misquote(quotation, original):
    """The first stretch of lines that does not stand in `original` in its turn, or None.

    Spacing and blank lines do not count. A line of `...` skips any lines, and `…` any text in one.
    """

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    stretches = [[]]
    for line in lines(quotation):
        if _GAP.fullmatch(line):
            stretches.append([])
        else:
            stretches[-1].append(line)
    text, start = "\n".join(lines(original)), 0
    for stretch in map("\n".join, filter(None, stretches)):
        pattern = ".*".join(map(re.escape, stretch.split("…")))
        found = re.compile(f"^{pattern}$", re.MULTILINE).search(text, start)
        if not found:
            return stretch
        start = found.end()
    return None


def table_rows(page):
    """The cells of each row of the page's tables, without the rules under their heads."""
    lines = page.read_text(encoding="utf-8").splitlines()
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows if not row[0].startswith("---")]
