"""The compile layer: the only place that touches Numba's internals."""
