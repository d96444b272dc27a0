# @package _global_
total_steps: 10000
