# @package _global_
determinism: fast
