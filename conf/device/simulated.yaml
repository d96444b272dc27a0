# @package _global_
device: simulated
