# @package _global_
defaults:
  - /tuned/scarce_gail
  - _self_

total_steps: 80000
