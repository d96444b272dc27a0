# @package _global_
determinism: strict
