# @package _global_
total_steps: ${if:${algo.bc_weight},200000,300000}  # with cloning, and without
