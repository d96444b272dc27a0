# @package _global_
# Plain GAIL with SAC, without any cloning, for MuJoCo tasks from about 200 state-action pairs.
env:
  n_envs: 8
learner:
  critic_layer_norm: false
  learning_starts: 500
  updates_per_step: 0.5
  actor_every: 2
  lr_decay: 0.4
  expert_share: 0.03125
  expert_value: average
  actor_average: 0.9998
algo:
  bc_weight: 0.0
  reward_clip: null
  absorbing_state: shared
  discriminator:
    activation_fn: relu
    learning_rate: 1e-4
    batch_size: 128
    gradient_penalty: 0.1
    penalty_floor: 1.0
    updates_per_step: 0.125
