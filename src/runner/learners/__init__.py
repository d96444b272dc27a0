"""SAC, PPO and cloning: how a policy is trained on an objective."""
