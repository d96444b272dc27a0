algo:
  name: gail
  reward: logit
  absorbing: true
  state_only: false
  bc_weight: 0.0
  discriminator:
    net_arch:
    - 64
    - 64
    activation_fn: relu
    learning_rate: 0.0001
    batch_size: 16
    gradient_penalty: 0.1
    penalty_floor: 1.0
    every: 1
    updates: 2
learner:
  net_arch:
  - 16
  - 16
  activation_fn: relu
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.4
  batch_size: 16
  gamma: 0.98
  fast: false
  name: sac
  buffer_size: 1000000
  learning_starts: 32
  train_freq: 1
  gradient_steps: 4
  actor_every: 2
  n_steps: 3
  expert_share: 0.125
  expert_value: average
  tau: 0.01
  ent_coef: auto_0.1
  target_entropy: auto
  actor_average: 0.9998
  cuda_graph: false
env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  n_envs: 2
  subprocess: false
demos:
  path: bundled:pendulum
  episodes: null
  subsample: 1
  keys: {}
device: cpu
determinism: seeded
seed: 0
total_steps: 48
threads: null
eval:
  every: 0
  episodes: 2
  max_episode_steps: 40
checkpoint:
  every: 0
log:
  every: 16
tracking:
  enabled: false
  uri: null
  experiment: gail-runner
