"""Numba, set up for kernels: bytecode -> `reading` -> `inference` -> `lowering` -> `backend` -> an object file."""
