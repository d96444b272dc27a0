# @package _global_
# How much does the result depend on the seed?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2,3,4
