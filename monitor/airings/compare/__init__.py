"""Comparison: where an aligned clip and the air differ."""
