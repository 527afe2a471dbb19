"""Reads a media plan into bookings. The cell parsers raise ValueError."""
