name: null
tags: {}
notes: null
env:
  id: tasks:Pixels-v0
  kwargs:
    channels: 0
  wrappers: []
  n_envs: 2
  subprocess: false
  instances: null
  probe_steps: 50
demos:
  path: grey.npz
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
total_steps: 8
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
  _target_: runner.algos.bc.Bc
  name: bc
learner:
  _target_: runner.learners.ppo.Ppo
  name: ppo
  net_arch:
  - 1
  activation_fn: tanh
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.5
  critic_warmup: 0.1
  batch_size: 16
  gamma: 0.97
  fast: true
  n_steps: 12
  n_epochs: 2
  gae_lambda: 0.95
  clip_range: 0.2
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  log_std_init: -0.5
  reward_scale: 0.15
