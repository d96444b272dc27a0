"""The name under which the jobs that version 0.2.0 queued in Slurm look for their allocation."""

from runner.sweeps.allocation import Allocation

Shares = Allocation
