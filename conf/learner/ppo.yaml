# @package _global_
total_steps: 409600  # environment steps; gradient steps under algo=bc
env:
  n_envs: 16

learner:
  _target_: runner.learners.ppo.Ppo
  name: ppo
  # The hidden layers of the actor and of the critic, or {pi: [...], vf: [...]}.
  net_arch: auto  # [64, 64], with a larger actor if that clones held-out demonstrations better
  clone_search: true  # held-out demonstrations choose how to clone, and how closely to keep to it
  activation_fn: tanh  # or relu
  image_encoder: auto  # frozen after cloning; shared, which trains on; or separate CNNs. auto is the first that fits
  features_extractor_class: null  # module.Class: your own SB3 BaseFeaturesExtractor
  features_extractor_kwargs: {}
  learning_rate: 1e-3
  lr_decay: 0.5  # all rates fall linearly to zero over this last fraction of the run
  critic_warmup: 0.1  # with init_from, only the critic trains for this share of the run
  batch_size: 256
  gamma: 0.97
  n_steps: 128  # steps of every environment in a rollout; a round of updates follows each
  n_epochs: 10
  gae_lambda: 0.95
  clip_range: 0.2
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  log_std_init: -0.5  # with actions measured in [-1, 1]
  reward_scale: 0.15  # keeps the critic's targets near 1
  fast: true  # on the CPU, use the compiled update; false uses torch's
  cuda_graph: true  # on a GPU, replay the updates as CUDA graphs
