# @package _global_
algo:
  discriminator:
    batch_size: 256
    updates_per_step: 0.0098  # 20 for a rollout of 2,048 steps
