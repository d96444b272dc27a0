# @package _global_
env:
  id: Pendulum-v1
demos:
  path: bundled:pendulum
