"""All the Numba code. It imports nothing that it compiles from outside this folder.

Importing a module compiles its kernels or loads them, so only a run that trains does that.
"""
