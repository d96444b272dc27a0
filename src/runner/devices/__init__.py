"""Where and how torch computes: device, threads and determinism."""
