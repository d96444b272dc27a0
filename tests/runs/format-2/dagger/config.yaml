name: null
tags: {}
notes: null
env:
  id: tasks:Hover-v0
  kwargs: {}
  wrappers: []
  n_envs: 2
  subprocess: false
  instances: null
  probe_steps: 50
demos:
  path: hover.npz
  episodes: null
  subsample: 1
  keys: {}
  ends: null
  time_axis: null
  min_return: null
  only_successful: false
  repair: true
device: cpu
determinism: seeded
seed: 0
total_steps: 48
threads: null
eval:
  every: 0
  episodes: 2
  interim_episodes: null
  max_episode_steps: 40
  random_return: null
policy:
  select: last
  every: null
  episodes: null
checkpoint:
  every: 0
  keep: 1
log:
  every: 16
tracking:
  enabled: false
  uri: null
  experiment: gail-runner
init_from: null
reward_from: null
callbacks: []
algo:
  _target_: runner.algos.dagger.Dagger
  name: dagger
  bc_weight: 0.0
  bc_batch_size: null
  bc_start_steps: 5000
  expert: tasks.any_expert
  expert_steps: 16
  updates: 1
learner:
  _target_: runner.learners.sac.Sac
  name: sac
  net_arch:
  - 4
  activation_fn: relu
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.0
  critic_warmup: null
  batch_size: 16
  gamma: 0.98
  fast: true
  buffer_size: 1000000
  learning_starts: 32
  train_freq: 1
  gradient_steps: 1
  actor_every: 2
  n_steps: 3
  expert_share: 0.125
  expert_value: bootstrap
  critic_layer_norm: true
  tau: 0.01
  ent_coef: auto_0.1
  target_entropy: auto
  actor_average: 0.999
  anchor_weight: 2.0
  cuda_graph: false
