"""Shows how a job is getting on: as a bar on a terminal, and as occasional lines in a file."""

from __future__ import annotations

import sys
import time

from ..extras import require

_REDRAW = 0.2  # seconds
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0  # seconds between lines, doubling from one to the other


class StatusLine:
    def __init__(self, quiet: bool, total: int | None = None, done: int = 0) -> None:
        self.quiet, self.total = quiet, total
        self.began = time.monotonic()
        self._pause, self._next_line = _FIRST_PAUSE, self.began + _FIRST_PAUSE
        self._bar = require("tqdm").tqdm(
            total=total,
            initial=done,
            bar_format="{percentage:3.0f}%|{bar}| {desc}" if total else "{desc}",
            disable=quiet or not sys.stderr.isatty(),
            dynamic_ncols=True,
            miniters=0,
            mininterval=_REDRAW,
            leave=False,
        )

    def show(self, done: int, text: str) -> None:
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(done - self._bar.n)
        elif not self.quiet and (now := time.monotonic()) >= self._next_line:
            share = f"{100 * done // self.total:3}% " if self.total else ""
            print(share + text, file=sys.stderr, flush=True)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            self._next_line = now + self._pause

    def close(self) -> None:
        self._bar.close()


def clock_text(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
