defaults:
  - gail
  - _self_

_target_: runner.algos.airl.Airl
name: airl
temperature: null  # the weight of log pi in the logit; null is SAC's temperature, and 1 with PPO
stray_share: 0.25  # of the learner's side of a batch is random steps and states, so that g teaches anew
