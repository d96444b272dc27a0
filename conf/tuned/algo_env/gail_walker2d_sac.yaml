# @package _global_
defaults:
  - /tuned/scarce_gail
  - _self_

total_steps: 300000
learner:
  lr_decay: 0.8
  buffer_size: 200000
  target_entropy: -6.9
