# @package _global_
determinism: seeded
