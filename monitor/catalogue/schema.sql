-- Times are Unix seconds.

-- The air around one occurrence, as archive blocks. It outlasts the archive.
CREATE TABLE exemplars (id INTEGER PRIMARY KEY AUTOINCREMENT, blocks BLOB NOT NULL);

CREATE TABLE entries (
    id             TEXT PRIMARY KEY,
    kind           TEXT NOT NULL,
    exemplar       INTEGER,                     -- NULL for a programme
    started_at     REAL NOT NULL,               -- in the exemplar
    ended_at       REAL NOT NULL,
    has_picture    INTEGER NOT NULL,
    has_sound      INTEGER NOT NULL,
    edges          TEXT NOT NULL DEFAULT '[]',  -- JSON: the start and end that each match gave
    split_from     TEXT,
    is_retired     INTEGER NOT NULL DEFAULT 0,
    merged_into    TEXT,
    is_ignored     INTEGER NOT NULL DEFAULT 0,
    clip           TEXT,
    labels         TEXT NOT NULL DEFAULT '{}',
    is_registered  INTEGER NOT NULL DEFAULT 0,  -- whether the naming has been carried out
    digest         TEXT,                        -- of the registered master
    is_published   INTEGER NOT NULL DEFAULT 0,
    is_media_due   INTEGER NOT NULL DEFAULT 1,  -- 2 if its picture is out of date too
    copy_origin    REAL,                        -- the exemplar's time at the copy's first picture
    copy_bytes     INTEGER NOT NULL DEFAULT 0,
    annotation     TEXT,                        -- JSON: tags, category and labels
    sighting_count INTEGER NOT NULL DEFAULT 0,
    first_seen     REAL NOT NULL DEFAULT 9e999,
    last_seen      REAL NOT NULL DEFAULT 0
);
CREATE INDEX entries_by_exemplar ON entries (exemplar);
CREATE INDEX entries_by_successor ON entries (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX entries_by_clip ON entries (clip) WHERE clip IS NOT NULL;
CREATE INDEX entries_to_publish ON entries (id) WHERE NOT is_published;
CREATE INDEX entries_to_cut ON entries (id) WHERE is_media_due;
CREATE INDEX entries_with_copy ON entries (last_seen, copy_bytes) WHERE copy_bytes;

CREATE TABLE embeddings (entry TEXT PRIMARY KEY, embedding BLOB NOT NULL);

CREATE TABLE links (entry TEXT, other TEXT, PRIMARY KEY (entry, other)) WITHOUT ROWID;

CREATE TABLE sightings (
    id           TEXT PRIMARY KEY,
    entry        TEXT NOT NULL,
    kind         TEXT NOT NULL,
    channel      TEXT NOT NULL,
    started_at   REAL NOT NULL,
    ended_at     REAL NOT NULL,
    shift        REAL NOT NULL,                 -- air time less the exemplar's time
    is_exact     INTEGER NOT NULL,              -- 0 if only the pictures agree
    similarity   REAL NOT NULL,
    is_published INTEGER NOT NULL DEFAULT 0,
    airing       TEXT
);
CREATE INDEX sightings_by_entry ON sightings (entry, started_at);
CREATE INDEX sightings_by_entry_channel ON sightings (entry, channel);
CREATE INDEX sightings_by_channel ON sightings (channel, kind, ended_at);
CREATE INDEX sightings_by_time ON sightings (ended_at);

-- The sightings whose row in the event log is out of date.
CREATE TABLE outbox (sighting TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TRIGGER on_sighting_insert AFTER INSERT ON sightings BEGIN
    INSERT OR IGNORE INTO outbox VALUES (new.id);
    UPDATE entries SET sighting_count = sighting_count + 1,
        is_media_due = max(is_media_due, copy_origin IS NULL AND clip IS NULL AND kind = 'ad'),
        first_seen = min(first_seen, new.started_at), last_seen = max(last_seen, new.started_at)
    WHERE id = new.entry;
END;

CREATE TRIGGER on_sighting_update AFTER UPDATE OF started_at, ended_at, airing ON sightings BEGIN
    INSERT OR IGNORE INTO outbox VALUES (new.id);
    UPDATE entries SET
        first_seen = (SELECT min(started_at) FROM sightings WHERE entry = new.entry),
        last_seen = (SELECT max(started_at) FROM sightings WHERE entry = new.entry)
    WHERE id = new.entry;
END;

CREATE TRIGGER on_sighting_delete AFTER DELETE ON sightings BEGIN
    INSERT OR IGNORE INTO outbox VALUES (old.id);
    UPDATE entries SET sighting_count = sighting_count - 1,
        first_seen = coalesce((SELECT min(started_at) FROM sightings WHERE entry = old.entry), first_seen),
        last_seen = coalesce((SELECT max(started_at) FROM sightings WHERE entry = old.entry), last_seen)
    WHERE id = old.entry;
END;

-- Discovery's progress through the archive.

CREATE TABLE channels (
    number    INTEGER PRIMARY KEY,
    channel   TEXT NOT NULL UNIQUE,
    read_until REAL NOT NULL DEFAULT 0
);

CREATE TABLE segments (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    path       TEXT NOT NULL UNIQUE,            -- relative to the archive
    read_bytes INTEGER NOT NULL
);

CREATE TABLE blocks (
    channel    INTEGER NOT NULL,
    started_at REAL NOT NULL,
    segment    INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    size       INTEGER NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- Air that is indexed, and whose search is unfinished.
CREATE TABLE pending (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- Air whose search is finished, and which the event log has not been told of.
CREATE TABLE finished (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- The files of the key indexes, oldest first.
CREATE TABLE runs (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    name          TEXT NOT NULL,
    posting_count INTEGER NOT NULL
);

-- The last `seq` of the event log whose airings were checked against the sightings.
CREATE TABLE progress (seq INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
