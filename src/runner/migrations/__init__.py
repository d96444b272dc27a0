"""Opening what earlier releases stored: settings, records and checkpoints."""
