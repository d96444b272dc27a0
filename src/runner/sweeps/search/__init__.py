"""A search for settings: a sweep whose next jobs Optuna chooses from the results so far."""
