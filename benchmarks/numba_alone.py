"""The floor of start-up: import Numba and load one trivial function from its cache."""

import numba

if __name__ == "__main__":

    @numba.njit(cache=True)
    def increment(x):
        return x + 1

    increment(1)
