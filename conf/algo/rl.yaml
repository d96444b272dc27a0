# @package _global_
algo:
  _target_: runner.algos.rl.Rl
  name: rl
policy:
  select: last
