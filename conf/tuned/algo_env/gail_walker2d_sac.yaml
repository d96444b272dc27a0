# @package _global_
total_steps: 200000
