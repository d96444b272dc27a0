# @package _global_
algo:
  _target_: runner.algos.rl.Rl
  name: rl
policy:
  select: ${if:${reward_from},last,auto}  # auto goes by return if that is all that the run learns from
