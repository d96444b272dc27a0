defaults:
  - gail
  - _self_

_target_: runner.algos.airl.Airl
name: airl
reward_clip: null
discriminator:
  activation_fn: tanh
  learning_rate: 2e-3
  batch_size: 128
  gradient_penalty: 1.0
  penalty_floor: 0.02
  updates: 1
