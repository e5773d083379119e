"""Where compiled terms are kept. A file appears there whole or not at all, and never changes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .toolchain import CompileError


def folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("TORCHFF_CACHE") or Path(caches, "torchff")).expanduser().absolute()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


@contextlib.contextmanager
def workshop() -> Iterator[Path]:
    """An empty folder, from which files can be published."""
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        made = tempfile.TemporaryDirectory(prefix="building-", dir=folder())
    except OSError as error:
        raise CompileError(
            f"cannot write to the cache {folder()} ({error.strerror}): set TORCHFF_CACHE"
        ) from None
    with made as name:
        yield Path(name)


def publish(made: Path, target: Path) -> None:
    with made.open("rb+") as file:
        os.fsync(file.fileno())
    made.replace(target)


def keep_text(name: str, text: str) -> Path:
    target = folder() / name
    if not target.exists():
        with workshop() as work:
            (work / name).write_text(text, encoding="utf-8")
            publish(work / name, target)
    return target


@contextlib.contextmanager
def turn(target: Path) -> Iterator[None]:
    """Lets one process build while the others wait. Where there are no locks, each builds."""
    with contextlib.ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                folder().mkdir(mode=0o700, parents=True, exist_ok=True)
                fcntl.flock(
                    held.enter_context(target.with_suffix(".lock").open("a")), fcntl.LOCK_EX
                )
        yield
