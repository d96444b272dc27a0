# @package _global_
env:
  id: Hopper-v5
