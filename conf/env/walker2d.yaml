# @package _global_
env:
  id: Walker2d-v5
