"""Checks the shop in examples/ under faults."""

from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "shop"
EVENT_TYPE = "shop.order-changed"
PATIENCE_S = 60
