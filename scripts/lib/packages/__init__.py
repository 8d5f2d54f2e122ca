"""Writes the licence notices for scripts/package, and holds the checks of scripts/check-packages."""
