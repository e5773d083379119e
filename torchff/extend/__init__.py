"""Compiles a term of your own, one short C++ header, into native kernels."""
