# @package _global_
learner:
  clone_search: false  # a learner that is held close to its clone leaves a reward that teaches little
