"""What kernels are written in, and the one place that compiles, caches and loads their machine code.

A function here with no body is a primitive. Its machine code is in the module of the same name in `compiler.emitters`.
Only `compiler` imports Numba, and it is imported only when some code is neither prebuilt nor cached.
"""
