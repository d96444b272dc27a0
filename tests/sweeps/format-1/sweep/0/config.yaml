algo:
  name: rl
learner:
  net_arch:
  - 4
  activation_fn: relu
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.0
  batch_size: 8
  gamma: 0.98
  fast: true
  name: sac
  buffer_size: 1000000
  learning_starts: 20
  train_freq: 1
  gradient_steps: 1
  actor_every: 1
  n_steps: 3
  expert_share: 0.125
  expert_value: bootstrap
  tau: 0.01
  ent_coef: auto_0.1
  target_entropy: auto
  actor_average: 0.999
  cuda_graph: false
env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  n_envs: 4
  subprocess: false
demos:
  path: null
  episodes: null
  subsample: 1
  keys: {}
device: cpu
determinism: seeded
seed: 0
total_steps: 40
threads: null
eval:
  every: 0
  episodes: 1
  max_episode_steps: 10000
checkpoint:
  every: 0
log:
  every: 20
tracking:
  enabled: false
  uri: null
  experiment: gail-runner
