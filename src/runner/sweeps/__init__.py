"""Many runs as one thing: its plan, its jobs, their progress and its end."""
