# @package _global_
learner:
  gamma: ${if:${init_from},0.99,0.98}  # a skilled policy gains most from rewards that lie far ahead
