"""Checks a plan against the event log."""
