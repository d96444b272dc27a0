# @package _global_
env:
  id: Pendulum-v1
demos:
  path: bundled:pendulum
eval:
  episodes: 50  # the return depends much on the starting angle
