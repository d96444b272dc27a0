algo:
  name: bc
learner:
  net_arch:
  - 16
  - 16
  activation_fn: tanh
  features_extractor_class: null
  features_extractor_kwargs: {}
  learning_rate: 0.001
  lr_decay: 0.5
  batch_size: 16
  gamma: 0.97
  fast: true
  name: ppo
  n_steps: 12
  n_epochs: 2
  gae_lambda: 0.95
  clip_range: 0.2
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  log_std_init: -0.5
  reward_scale: 0.15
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
total_steps: 8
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
