_target_: runner.algos.gail.Gail
name: gail
reward: logit  # logit is log D - log(1 - D); positive is -log(1 - D)
reward_clip: 5.0  # the logit counts up to this size; null is no limit
absorbing: true  # termination leads to an absorbing state whose reward is learned
absorbing_state: null  # gail takes last, which tells endings apart, and airl shared, one for all
state_only: false  # gail tells (s, s') apart and needs no actions; airl learns g(s) for g(s, a)
bc_weight: ${if:${.state_only},0.0,auto}  # of a cloning term in the actor's loss; 0 is no cloning at all
bc_batch_size: 32  # the expert's rows in that term; null is the learner's batch size
bc_start_steps: auto  # of cloning alone before the first step, and never more than total_steps
task_reward_weight: 0.0  # the environment's reward is added with this weight; 0 never reads it
discriminator:
  net_arch: [64, 64]
  activation_fn: relu  # or tanh
  learning_rate: 3e-4
  batch_size: 64  # from the expert, and as many from the learner
  gradient_penalty: 0.3  # weight of the squared gradient between expert and learner samples
  penalty_floor: 1.0  # it eases to this fraction while the two are hard to tell apart; 1 fixes it
  updates_per_step: 0.5  # its gradient steps for each step of an environment; they set the next two
  every: null  # train it before every Nth round of the learner's updates,
  updates: null  # for this many steps
