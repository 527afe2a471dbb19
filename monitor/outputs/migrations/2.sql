-- Schema 2: clip identity by digest, corrections, coverage for sound, and imported air.

-- The ctime of state_dir/lock when this file was last opened. A mismatch means a restore.
ALTER TABLE store ADD COLUMN lock_stamp INTEGER;
-- The retention in force, and a shorter one that waits for its grace period. In seconds.
ALTER TABLE store ADD COLUMN retention REAL NOT NULL DEFAULT 0;
ALTER TABLE store ADD COLUMN pending_retention REAL;
ALTER TABLE store ADD COLUMN pending_since REAL;
UPDATE store SET retention = 9e999 WHERE EXISTS (SELECT 1 FROM events);

-- Each id and content that were ever registered together.
CREATE TABLE clips (
    clip          TEXT NOT NULL,
    digest        TEXT NOT NULL,
    registered_at REAL NOT NULL,    -- the last time
    name          TEXT NOT NULL,    -- the id that this content has now
    labels        TEXT,             -- JSON object
    seconds       REAL,
    PRIMARY KEY (clip, digest)
) WITHOUT ROWID;
CREATE INDEX clips_by_name ON clips (name);
CREATE INDEX clips_by_digest ON clips (digest);
INSERT INTO clips
SELECT clip, digest, max(registered_at), clip, NULL, NULL FROM registrations GROUP BY clip, digest;

-- Contents that are versions of each other or, with `duplicate`, equal. `digest` < `other`.
CREATE TABLE relations (
    digest    TEXT NOT NULL,
    other     TEXT NOT NULL,
    duplicate INTEGER NOT NULL,
    PRIMARY KEY (digest, other)
) WITHOUT ROWID;
-- Schema 1 related ids. Where an id has had several contents, the pair is ambiguous.
WITH known AS (SELECT clip, digest FROM clips GROUP BY clip HAVING count(*) = 1)
INSERT OR REPLACE INTO relations
SELECT min(a.digest, b.digest), max(a.digest, b.digest), duplicate
FROM relatives JOIN known a USING (clip) JOIN known b ON b.clip = other;
DROP TABLE relatives;

CREATE TABLE airing_details (
    seq          INTEGER PRIMARY KEY,   -- of its row in airings
    digest       TEXT,
    covered      REAL,
    alternatives TEXT,                  -- JSON list
    compared     TEXT,                  -- JSON list
    correction   TEXT,                  -- JSON object
    loudness_lufs           REAL,
    programme_loudness_lufs REAL
);

-- The rows of airing_details. An event with no digest gets the one that its id had then.
CREATE VIEW event_details AS SELECT
    seq,
    coalesce(
        json_extract(body, '$.digest'),
        (SELECT digest FROM registrations
         WHERE clip = json_extract(body, '$.clip') AND registered_at <= time
         ORDER BY registered_at DESC),
        (SELECT digest FROM registrations
         WHERE clip = json_extract(body, '$.clip') ORDER BY registered_at)
    ) AS digest,
    json_extract(body, '$.covered'),
    json_extract(body, '$.alternatives'),
    json_extract(body, '$.compared'),
    json_extract(body, '$.correction'),
    json_extract(body, '$.loudness_lufs'),
    json_extract(body, '$.programme_loudness_lufs')
FROM events;
INSERT INTO airing_details SELECT * FROM event_details WHERE seq IN (SELECT seq FROM airings);

CREATE TRIGGER on_filing_details AFTER DELETE ON unfiled BEGIN
    INSERT INTO airing_details SELECT * FROM event_details WHERE seq = old.seq;
END;

CREATE TRIGGER on_withdrawn AFTER INSERT ON events WHEN new.type = 'withdrawn' BEGIN
    UPDATE airings SET replaced_by = id WHERE id = json_extract(new.body, '$.id');
END;

CREATE TABLE corrections (
    seq        INTEGER PRIMARY KEY,     -- of its row in events
    time       REAL NOT NULL,
    id         TEXT NOT NULL,           -- the airing that it publishes or withdraws
    channel    TEXT NOT NULL,
    clip       TEXT NOT NULL,
    started_at REAL NOT NULL,
    action     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    author     TEXT NOT NULL,
    original   TEXT NOT NULL,           -- the first airing in its chain of corrections
    target     TEXT                     -- the airing that it applies to; NULL for 'add'
);
CREATE INDEX corrections_by_channel ON corrections (channel, started_at);

CREATE TRIGGER on_expiry_details AFTER DELETE ON events
WHEN old.type IN ('airing', 'withdrawn') BEGIN
    DELETE FROM airing_details WHERE seq = old.seq;
    DELETE FROM corrections WHERE seq = old.seq;
END;

-- When a channel's sound was analysed, whatever the state of its picture.
CREATE TABLE sound_watched (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;
INSERT INTO sound_watched SELECT * FROM watched;

-- Air that came from recordings. Only `searches` says which clips were looked for in it.
CREATE TABLE imports (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- Past air that was searched for a content.
CREATE TABLE searches (
    channel    TEXT NOT NULL,
    digest     TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, digest, started_at)
) WITHOUT ROWID;

-- Where each channel's source resumes after a restart. Only the worker interprets it.
CREATE TABLE checkpoints (channel TEXT PRIMARY KEY, checkpoint TEXT NOT NULL) WITHOUT ROWID;

-- The catalogue's sightings of ads, less those that became airings. Discovery keeps it up to date.
CREATE TABLE current_sightings (
    id         TEXT PRIMARY KEY,
    channel    TEXT NOT NULL,
    entry      TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX current_sightings_by_channel ON current_sightings (channel, started_at);
CREATE INDEX current_sightings_by_time ON current_sightings (started_at);

-- Air that was searched for unregistered ads.
CREATE TABLE discovery_searches (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- Black, silence and SCTE-35 cues. `Mark` in monitor/breaks/models.py describes the columns.
CREATE TABLE break_marks (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    kind       TEXT NOT NULL,
    cue_type   INTEGER NOT NULL,
    ended_at   REAL NOT NULL,
    event_id   INTEGER NOT NULL,
    PRIMARY KEY (channel, started_at, kind, cue_type)
) WITHOUT ROWID;
CREATE INDEX break_marks_by_time ON break_marks (started_at);

-- The `break` events that are neither replaced nor withdrawn.
CREATE TABLE published_breaks (
    seq        INTEGER PRIMARY KEY,     -- of its row in events
    id         TEXT NOT NULL UNIQUE,
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    programme_loudness_lufs REAL
);
CREATE INDEX published_breaks_by_channel ON published_breaks (channel, ended_at);

CREATE TRIGGER on_break AFTER INSERT ON events WHEN new.type = 'break' BEGIN
    DELETE FROM published_breaks WHERE id IN (SELECT value FROM json_each(new.body, '$.replaces'));
    INSERT INTO published_breaks SELECT
        new.seq,
        json_extract(new.body, '$.id'),
        json_extract(new.body, '$.channel'),
        round((julianday(json_extract(new.body, '$.started_at')) - 2440587.5) * 86400, 3),
        round((julianday(json_extract(new.body, '$.ended_at')) - 2440587.5) * 86400, 3),
        json_extract(new.body, '$.programme_loudness_lufs')
    WHERE NOT json_extract(new.body, '$.withdrawn');
END;

CREATE TRIGGER on_break_expiry AFTER DELETE ON events WHEN old.type = 'break' BEGIN
    DELETE FROM published_breaks WHERE seq = old.seq;
END;

-- Air whose evidence changed since its breaks were published.
CREATE TABLE stale_breaks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL
);
CREATE INDEX stale_breaks_by_channel ON stale_breaks (channel, ended_at);

CREATE TRIGGER stale_on_airing AFTER INSERT ON airings BEGIN
    INSERT INTO stale_breaks VALUES (NULL, new.channel, new.started_at, new.ended_at);
END;
CREATE TRIGGER stale_on_replacement AFTER UPDATE ON airings BEGIN
    INSERT INTO stale_breaks VALUES (NULL, old.channel, old.started_at, old.ended_at);
END;
CREATE TRIGGER stale_on_sighting AFTER INSERT ON current_sightings BEGIN
    INSERT INTO stale_breaks VALUES (NULL, new.channel, new.started_at, new.ended_at);
END;
CREATE TRIGGER stale_on_sighting_removal AFTER DELETE ON current_sightings BEGIN
    INSERT INTO stale_breaks VALUES (NULL, old.channel, old.started_at, old.ended_at);
END;
CREATE TRIGGER stale_on_mark AFTER INSERT ON break_marks BEGIN
    INSERT INTO stale_breaks VALUES (NULL, new.channel, new.started_at, new.ended_at);
END;
CREATE TRIGGER stale_on_mark_removal AFTER DELETE ON break_marks BEGIN
    INSERT INTO stale_breaks VALUES (NULL, old.channel, old.started_at, old.ended_at);
END;

-- With the clip in the index, a plan's query reads only the rows of its own clips.
DROP INDEX airings_by_channel;
CREATE INDEX airings_by_channel ON airings (channel, started_at, clip) WHERE replaced_by IS NULL;

-- These views give each clip the id and labels that its content has now.

CREATE VIEW current_airings AS SELECT
    a.seq, id, channel, coalesce(name, a.clip) AS clip, started_at, ended_at, complete, coverage,
    confidence, look_back, coalesce(c.labels, a.labels) AS labels, differences, d.digest,
    coalesce(covered, 0.0) AS covered, coalesce(alternatives, '[]') AS alternatives,
    coalesce(compared, '[]') AS compared, correction, a.clip AS stored_clip,
    loudness_lufs, programme_loudness_lufs
FROM airings a
LEFT JOIN airing_details d ON d.seq = a.seq
LEFT JOIN clips c ON c.clip = a.clip AND c.digest = d.digest
WHERE replaced_by IS NULL;

CREATE VIEW current_clips AS SELECT name AS clip, labels, seconds FROM clips GROUP BY name;

CREATE VIEW clip_aliases AS SELECT alias, name AS clip
FROM (SELECT clip AS alias, name, max(registered_at) FROM clips GROUP BY clip)
WHERE alias != name;

CREATE VIEW current_registrations AS SELECT
    coalesce(name, r.clip) AS clip, r.registered_at, removed_at, digest, found_by_look_back,
    has_picture, has_sound
FROM registrations r LEFT JOIN clips USING (clip, digest);

CREATE VIEW current_searches AS
SELECT channel, name AS clip, started_at, ended_at FROM searches JOIN clips USING (digest)
UNION ALL
SELECT channel, clip, started_at, ended_at
FROM look_backs JOIN current_registrations USING (registered_at) WHERE found_by_look_back;

CREATE VIEW relatives AS
SELECT a.name AS clip, b.name AS other, duplicate
FROM relations JOIN clips a USING (digest) JOIN clips b ON b.digest = other
WHERE a.name != b.name
UNION
SELECT a.name, b.name, 1 FROM clips a JOIN clips b USING (digest) WHERE a.name < b.name;
