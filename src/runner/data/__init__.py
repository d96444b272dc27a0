"""Transitions on the device: encoding, buffers and samplers."""
