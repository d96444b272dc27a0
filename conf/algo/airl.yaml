defaults:
  - gail
  - _self_

_target_: runner.algos.airl.Airl
name: airl
