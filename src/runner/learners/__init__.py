"""SAC and PPO on SB3's models, with their buffers and updates."""
