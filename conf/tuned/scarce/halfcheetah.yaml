# @package _global_
total_steps: 80000
