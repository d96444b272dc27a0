# @package _global_
env:
  id: ???  # any registered Gymnasium id
