# @package _global_
total_steps: 160000
