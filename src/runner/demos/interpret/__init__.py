"""From named arrays to checked episodes."""
