# @package _global_
algo:
  discriminator:
    batch_size: 256
    updates: 20
