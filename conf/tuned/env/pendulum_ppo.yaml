# @package _global_
total_steps: 153600
