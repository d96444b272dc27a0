"""`doctor`: short runs that show whether a device trains correctly, and how fast."""
