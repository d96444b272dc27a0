"""Playing policies, measuring them and choosing among them, during a run and after it."""
