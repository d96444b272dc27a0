_target_: runner.algos.gail.Gail
name: gail
reward: logit  # logit is log D - log(1 - D); positive is -log(1 - D)
absorbing: true  # termination leads to an absorbing state whose reward is learned
state_only: false  # discriminate (s, s') and not (s, a): the demonstrations need no actions
bc_weight: 0.0  # a cloning term in the actor's loss; 0 is the algorithm as published
discriminator:
  net_arch: [64, 64]
  activation_fn: tanh  # or relu
  learning_rate: 2e-3
  batch_size: 128  # from the expert, and as many from the learner
  gradient_penalty: 1.0  # weight of the squared gradient between expert and learner samples
  penalty_floor: 0.02  # it eases to this fraction while the two are hard to tell apart; 1 fixes it
  every: 1  # train it before every Nth round of the learner's updates,
  updates: 1  # for this many steps
