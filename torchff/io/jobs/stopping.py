"""Turns Ctrl-C and SIGTERM into a request that is looked at between steps."""

from __future__ import annotations

import signal
import threading
from types import FrameType
from typing import Any


class Stopped(Exception):
    """The run has stopped as a signal asked it to, and its checkpoint is on the disk."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class StopRequest:
    """A repeated signal does no more than the first: schedulers and `timeout` send several."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> StopRequest:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def check(self) -> None:
        if self.signal:
            raise Stopped(self.signal)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.signal = self.signal or number
