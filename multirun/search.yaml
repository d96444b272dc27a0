# What `search` varies unless you give a space of your own. A key applies if the run has it.
any:
  learner.learning_rate: tag(log,interval(1e-4,3e-3))
  algo.bc_weight: tag(log,interval(1,1000))  # unless it is 0
  algo.discriminator.learning_rate: tag(log,interval(1e-4,3e-3))
  algo.discriminator.gradient_penalty: tag(log,interval(0.03,3))
  algo.sharpness: tag(log,interval(1,10))

cloning:  # for an algorithm that takes no steps in the environment
  learner.batch_size: 32,128,512
  learner.net_arch: "[64,64],[128,128],[256,256]"

algo:  # for these, in place of their learner's
  dagger:
    learner.net_arch: "[64,64],[128,128],[256,256]"
    algo.updates: 1,4,16
  iq:
    learner.gamma: 0.95,0.98,0.99
    learner.ent_coef: tag(log,interval(0.001,0.3))
    algo.alpha: tag(log,interval(0.1,5))

learner:  # for any other
  sac:
    learner.gamma: 0.95,0.98,0.99
    learner.tau: tag(log,interval(0.003,0.03))
    learner.n_steps: 1,3,5
  ppo:
    learner.gamma: 0.95,0.97,0.99
    learner.n_epochs: 5,10,20
    learner.clip_range: interval(0.1,0.3)
    learner.ent_coef: 0.0,0.003,0.01
