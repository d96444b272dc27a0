"""What the states and the probe show. Nothing here decides how a file is read."""
