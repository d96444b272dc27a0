# @package _global_
# How many demonstrated episodes are needed?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      demos.episodes: 1,2,4,8
      seed: 0,1,2,3,4
