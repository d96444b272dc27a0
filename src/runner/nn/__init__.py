"""Networks, distributions, the normaliser and the optimiser."""
