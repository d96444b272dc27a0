# @package _global_
total_steps: 102400
