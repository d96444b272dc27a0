# @package _global_
total_steps: 100000  # environment steps; gradient steps under algo=bc
env:
  n_envs: 4

learner:
  _target_: runner.learners.sac.Sac
  name: sac
  # The hidden layers of the actor and of each critic, or {pi: [...], qf: [...]}.
  net_arch: auto  # [64, 64], with a larger actor if that clones held-out demonstrations better
  clone_search: true  # held-out demonstrations choose how to clone, and how closely to keep to it
  activation_fn: relu  # or tanh
  image_encoder: auto  # frozen after cloning; shared, which trains on; or separate CNNs. auto is the first that fits
  features_extractor_class: null  # module.Class: your own SB3 BaseFeaturesExtractor
  features_extractor_kwargs: {}
  learning_rate: 1e-3
  lr_decay: 0.5  # all rates fall linearly to zero over this last fraction of the run
  critic_warmup: null  # after cloning or init_from, only the critics train for this share of the run; null is up to 0.1
  batch_size: 128
  gamma: 0.98
  critic_layer_norm: true  # LayerNorm before each activation of the critics
  tau: 0.01  # how fast the target critics follow
  ent_coef: auto_0.1  # learned from this start; a number fixes it
  target_entropy: auto  # auto is minus the number of action dimensions, or 0.2 log n for n choices
  buffer_size: 1000000  # at most; never more than total_steps is allocated
  learning_starts: 1000  # steps of random actions, or of the cloned start, before the first update
  updates_per_step: 1.0  # gradient steps for each step of an environment
  train_freq: 1  # after this many steps of every environment,
  gradient_steps: null  # a round of this many updates; null follows from updates_per_step
  actor_every: 2  # the first of which, and then every Nth, trains actor and temperature too
  n_steps: 3  # a critic's target sums this many rewards before it bootstraps
  expert_share: 0.125  # of each batch is the expert's transitions, with the learned reward
  expert_value: bootstrap  # what follows those: the critics' guess, or the expert's average reward
  actor_average: 0.999  # the saved actor is a moving average with this decay an update; 0 is off
  anchor_weight: auto  # of a term that holds a cloned actor, or that of init_from, near its start
  keep_noise: true  # such an actor's noise stays at its error, with no entropy bonus; false learns it
  fast: true  # on the CPU, use the compiled update; false uses torch's
  cuda_graph: true  # on a GPU, replay the updates as CUDA graphs
