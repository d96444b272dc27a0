# @package _global_
total_steps: 300000
learner:
  lr_decay: 0.8
  buffer_size: 200000
  target_entropy: -6.9
