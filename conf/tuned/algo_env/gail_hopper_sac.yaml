# @package _global_
total_steps: ${if:${algo.bc_weight},30000,160000}  # with cloning, and without
