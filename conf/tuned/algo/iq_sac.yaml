# @package _global_
learner:
  expert_share: 0.125
  n_steps: 1
  ent_coef: 0.003
