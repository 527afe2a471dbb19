"""Tracking: which clips may be on air, and how they align."""
