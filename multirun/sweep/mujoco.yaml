# @package _global_
# GAIL against cloning on three MuJoCo tasks, from 4 episodes thinned to every 20th step.
sweep:
  demos: ???  # a folder that holds Hopper-v5.npz, HalfCheetah-v5.npz and Walker2d-v5.npz
demos:
  path: ${sweep.demos}/${env.id}.npz
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: hopper,halfcheetah,walker2d
      algo: gail,bc
      seed: 0,1,2,3,4
      demos.episodes: 4
      demos.subsample: 20
