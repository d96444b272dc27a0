# @package _global_
total_steps: 300000
