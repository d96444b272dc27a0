"""The process: signals, memory and the console."""
