# @package _global_
algo:
  _target_: runner.algos.iq.Iq
  name: iq
  alpha: 0.5  # the squared implied reward is penalised with the weight 1 / (4 alpha)
  absorbing: true  # the reward that an episode ends on repeats for ever; false is as in the paper
  offline: false  # true trains on the demonstrations alone, and total_steps counts gradient steps
  first_states: false  # true takes the loss's value term from first states, as the authors do on Hopper
  bc_weight: 0.0  # above 0, the policy starts from cloning and keeps a cloning term, as in gail
  bc_batch_size: 32
  bc_start_steps: auto
policy:
  select: ${if:${algo.offline},last,closest}
