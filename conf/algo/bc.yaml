# @package _global_
algo:
  _target_: runner.algos.bc.Bc
  name: bc
policy:
  select: last
