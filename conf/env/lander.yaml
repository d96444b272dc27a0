# @package _global_
env:
  id: LunarLanderContinuous-v3
