# @package _global_
total_steps: 8000
