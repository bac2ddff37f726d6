"""What kernels are written in: Numba, extended with spans, structs, vector lanes and variants."""
