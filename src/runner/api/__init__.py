"""The commands as Python functions. Each imports torch only once its arguments are sound."""
