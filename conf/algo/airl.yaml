defaults:
  - gail
  - _self_

_target_: runner.algos.airl.Airl
name: airl
temperature: null  # the weight of log pi in the logit; null is SAC's temperature, and 1 with PPO
