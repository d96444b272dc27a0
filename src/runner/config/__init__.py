"""Settings: their schema, how Hydra composes them, plug-in classes and stored settings."""
