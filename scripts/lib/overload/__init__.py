"""The overload check. Run it with scripts/overload."""
