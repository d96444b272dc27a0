"""From a file's bytes to named arrays, with one reader a format."""
