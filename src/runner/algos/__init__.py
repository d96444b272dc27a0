"""The algorithms: what a learner is trained on."""
