# @package _global_
learner:
  gamma: ${if:${init_from},0.99,0.98}  # a skilled policy gains most from rewards that lie far ahead
  actor_average: ${if:${init_from},0.99997,0.999}  # a longer average rides out passing drops
