"""From a learner to a stock SB3 policy, and policy.zip."""
