"""Writes catalogue rows directly, for tests that need no media."""

from monitor.catalogue import open_database
from monitor.outputs import EventLog


def add_entry(state_dir, entry_id, seconds, *sightings, kind="ad", links=()):
    """Each sighting is a channel and a start in Unix seconds. An entry has at least one."""
    with EventLog(state_dir, exclusive=False), open_database(state_dir, writable=True) as db:
        db.execute(
            """INSERT INTO entries (id, kind, started_at, ended_at, has_picture, has_sound)
               VALUES (?, ?, 0, ?, 1, 1)""",
            [entry_id, kind, seconds],
        )
        db.executemany(
            "INSERT INTO sightings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?5, 1, 1, 0, NULL)",
            [
                (f"{entry_id}-{index}", entry_id, kind, channel, start, start + seconds)
                for index, (channel, start) in enumerate(sightings)
            ],
        )
        db.execute("UPDATE entries SET is_media_due = 0")
        db.executemany(
            "INSERT INTO links VALUES (?1, ?2), (?2, ?1)", [(entry_id, other) for other in links]
        )
