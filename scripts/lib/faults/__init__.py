"""The fault campaign. Run it with scripts/faults."""
