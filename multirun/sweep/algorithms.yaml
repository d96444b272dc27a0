# @package _global_
# Is GAIL, AIRL or plain cloning best here?
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: gail,airl,bc
      seed: 0,1,2,3,4
