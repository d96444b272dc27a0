algo:
  name: gail
  reward: logit
  absorbing: true
  state_only: false
  bc_weight: 0.0
  discriminator:
    net_arch:
    - 4
    activation_fn: tanh
    learning_rate: 0.002
    batch_size: 16
    gradient_penalty: 1.0
    penalty_floor: 0.02
    every: 1
    updates: 2
learner:
  net_arch:
  - 4
  activation_fn: relu
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.0
  batch_size: 16
  gamma: 0.98
  fast: true
  name: sac
  buffer_size: 1000000
  learning_starts: 32
  train_freq: 1
  gradient_steps: 1
  n_steps: 3
  expert_share: 0.125
  tau: 0.01
  ent_coef: auto_0.1
  target_entropy: auto
  actor_average: 0.999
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
