# @package _global_
# Is SAC or PPO the better learner here?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      learner: sac,ppo
      seed: 0,1,2,3,4
