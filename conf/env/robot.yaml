# @package _global_
env:
  id: ???  # any registered Gymnasium id
  robot: true
  instances: 1
  probe_steps: 0
