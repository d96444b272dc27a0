# @package _global_
# What the MuJoCo presets share. They were tuned for 200 state-action pairs.
env:
  n_envs: 8
learner:
  gradient_steps: 4
  actor_every: 2
  lr_decay: 0.4
  expert_share: 0.03125
  expert_value: average
  actor_average: 0.9998
algo:
  discriminator:
    activation_fn: relu
    learning_rate: 1e-4
    gradient_penalty: 0.1
    penalty_floor: 1.0
