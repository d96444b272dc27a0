# @package _global_
total_steps: 300000
learner:
  gradient_steps: 2
  lr_decay: 0.5
