"""Networks and their optimiser as Numba kernels. Only a run that trains imports these."""
