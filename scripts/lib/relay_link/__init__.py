"""The relay over a bad link. Run it with scripts/relay-link."""
