"""Follows a page from the top, as its reader would."""

import contextlib
import importlib.util
import io
import shlex

import torch
from manual import pages

from torchff import cli


def unmet_need(block):
    for need in block.needs:
        if not (torch.cuda.is_available() if need == "gpu" else importlib.util.find_spec(need)):
            return need
    return None


class Reader:
    """It works in the current directory, and keeps one namespace for the page."""

    def __init__(self, page, folder):
        self.folder = folder
        self.unread = [block for block in pages.read_blocks(page) if block.is_checked()]
        self.namespace = {"__name__": "__main__"}
        self.printed = ""

    def read_through(self, last):
        """Earlier blocks come first, so that a test can be selected alone."""
        while self.unread and self.unread[0].line <= last.line:
            block = self.unread.pop(0)
            if not unmet_need(block):
                self._read(block)

    def _read(self, block):
        if "file" in block.marks:
            path = self.folder / block.marks["file"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text, encoding="utf-8")
        if "source" in block.marks:
            source = block.marks["source"]
            _compare(block, (pages.ROOT / source).read_text(encoding="utf-8"), source)
        if "output" in block.marks:
            _compare(block, self.printed, f"what was printed:\n{self.printed}")
        if block.marks.keys().isdisjoint({"file", "source", "output"}):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                self._run(block)
            self.printed = printed.getvalue()

    def _run(self, block):
        if block.language in pages.PYTHON:
            # The padding gives tracebacks the page's own line numbers.
            code = compile("\n" * block.line + block.text, block.page, "exec")
            with _cheap_compiler(block):
                exec(code, self.namespace)
        for arguments, parse_only in block.commands():
            cli._parser().parse_args(arguments)
            if not parse_only:
                status = cli.main([*arguments, *shlex.split(block.marks.get("append", ""))])
                assert status == 0, f"{block}: torchff {shlex.join(arguments)} failed"


def _compare(block, original, name):
    stretch = pages.first_misquote(block.text, original)
    assert stretch is None, f"{block} quotes\n{stretch}\nwhich is not in {name}"


def _cheap_compiler(block):
    """It traces both passes, but generates no C++: tests/test_compiled_models.py does that."""
    if "torch.compile" in block.text:
        return torch.compiler.set_stance(force_backend="aot_eager")
    return contextlib.nullcontext()
