"""Numba kernels on raw arrays. The public ones are re-exported as `farout.kernels`."""
