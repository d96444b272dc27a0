# @package _global_
algo:
  discriminator:
    learning_rate: 3e-4
    every: 2
