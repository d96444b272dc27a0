# @package _global_
algo:
  _target_: runner.algos.dagger.Dagger
  name: dagger
  expert: null  # a run folder, an SB3 zip or module.function; it is asked at every step
  expert_steps: 1000  # the expert also acts for this many steps, and then the policy does
  updates: 4  # gradient steps after each step of the environments
  bc_weight: 0.0  # above 0, it starts from cloning, and the demonstrations count with this weight
  bc_start_steps: 5000
policy:
  select: last
