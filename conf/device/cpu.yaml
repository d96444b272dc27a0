# @package _global_
device: cpu
