"""The overload check. Run it with scripts/overload."""

# A line of the report, and whether its target is met.
Finding = tuple[str, bool]
