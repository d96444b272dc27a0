# @package _global_
# What does each level of determinism cost in time and in score?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      determinism: strict,seeded,fast
      seed: 0,1,2,3,4
