"""The machine code of each primitive. It is emitted straight into its caller, and costs no compilation of its own."""

from quickwood.native.compiler.emitters import compress, floats, lanes, memory, moves, primitives, ranges, reductions

__all__ = ["compress", "floats", "lanes", "memory", "moves", "primitives", "ranges", "reductions"]
