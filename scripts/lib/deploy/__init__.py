"""The deployment check. Run it with scripts/check-deploy."""
