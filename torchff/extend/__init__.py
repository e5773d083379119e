"""Compiles a term of your own, one short C++ header, into native kernels."""

from .loading import Extension, load
from .toolchain import CompileError

__all__ = ["CompileError", "Extension", "load"]
