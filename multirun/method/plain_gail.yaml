# @package _global_
defaults:
  - override /algo: gail
algo:
  bc_weight: 0.0
