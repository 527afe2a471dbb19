-- Schema 1 of the event log. A new log runs every migration in order.
-- Times are Unix seconds. docs/events.md describes the tables.

CREATE TABLE store (id TEXT NOT NULL);
INSERT INTO store VALUES (lower(hex(randomblob(16))));

CREATE TABLE events (
    seq   INTEGER PRIMARY KEY AUTOINCREMENT,
    time  REAL NOT NULL,
    type  TEXT NOT NULL,
    once  TEXT UNIQUE,      -- equal for events of which only one may be stored
    body  TEXT NOT NULL     -- the JSON that was published
);

CREATE TABLE airings (
    seq         INTEGER PRIMARY KEY,    -- of its row in events
    id          TEXT NOT NULL UNIQUE,
    channel     TEXT NOT NULL,
    clip        TEXT NOT NULL,
    started_at  REAL NOT NULL,
    ended_at    REAL NOT NULL,
    complete    INTEGER NOT NULL,
    coverage    REAL NOT NULL,
    confidence  REAL NOT NULL,
    look_back   INTEGER NOT NULL,
    labels      TEXT NOT NULL,          -- JSON object
    differences TEXT NOT NULL,          -- JSON list
    replaced_by TEXT                    -- the id of the airing that supersedes it
);
CREATE INDEX airings_by_time ON airings (started_at) WHERE replaced_by IS NULL;
CREATE INDEX airings_by_channel ON airings (channel, started_at) WHERE replaced_by IS NULL;
CREATE INDEX airings_by_clip ON airings (clip, started_at) WHERE replaced_by IS NULL;

-- Airings that are stored and published, and enter `airings` when they are deleted from here.
-- Its indexes take a page each for every channel, which a burst of events should not wait for.
CREATE TABLE unfiled (seq INTEGER PRIMARY KEY, channel TEXT NOT NULL, clip TEXT NOT NULL);

-- Detections that no airing or retraction has closed yet.
CREATE TABLE open_detections (
    id      TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    body    TEXT NOT NULL
) WITHOUT ROWID;

-- Triggers keep those tables, so that a whole batch of events is stored by one statement.
CREATE TRIGGER on_detected AFTER INSERT ON events WHEN new.type = 'detected' BEGIN
    INSERT INTO open_detections
    VALUES (json_extract(new.body, '$.id'), json_extract(new.body, '$.channel'), new.body);
END;

CREATE TRIGGER on_verdict AFTER INSERT ON events WHEN new.type IN ('airing', 'retracted') BEGIN
    DELETE FROM open_detections WHERE id = json_extract(new.body, '$.id');
END;

CREATE TRIGGER on_airing AFTER INSERT ON events WHEN new.type = 'airing' BEGIN
    INSERT INTO unfiled
    VALUES (new.seq, json_extract(new.body, '$.channel'), json_extract(new.body, '$.clip'));
END;

CREATE TRIGGER on_filing AFTER DELETE ON unfiled BEGIN
    INSERT INTO airings SELECT
        seq,
        json_extract(body, '$.id'),
        old.channel,
        old.clip,
        round((julianday(json_extract(body, '$.started_at')) - 2440587.5) * 86400, 3),
        round((julianday(json_extract(body, '$.ended_at')) - 2440587.5) * 86400, 3),
        json_extract(body, '$.complete'),
        json_extract(body, '$.coverage'),
        json_extract(body, '$.confidence'),
        json_extract(body, '$.look_back'),
        json_extract(body, '$.labels'),
        json_extract(body, '$.differences'),
        NULL
    FROM events WHERE seq = old.seq;
    UPDATE airings SET replaced_by = (SELECT id FROM airings WHERE seq = old.seq)
    WHERE id IN (SELECT value FROM events, json_each(body, '$.replaces') WHERE seq = old.seq);
END;

CREATE TRIGGER on_expiry AFTER DELETE ON events WHEN old.type = 'airing' BEGIN
    DELETE FROM airings WHERE seq = old.seq;
END;

-- When a channel was really seen. A channel's spans neither overlap nor touch.
CREATE TABLE watched (
    channel    TEXT NOT NULL,
    started_at REAL NOT NULL,
    ended_at   REAL NOT NULL,
    PRIMARY KEY (channel, started_at)
) WITHOUT ROWID;

-- When a channel carried no picture or no sound, so that clips with only that went unseen.
CREATE TABLE lacking (
    channel    TEXT NOT NULL,
    track      TEXT NOT NULL,   -- 'picture' or 'sound'
    started_at REAL NOT NULL,
    ended_at   REAL,            -- NULL while it lasts
    PRIMARY KEY (channel, track, started_at)
) WITHOUT ROWID;

-- When a clip was on the watchlist. New content under the same id starts a new row.
CREATE TABLE registrations (
    clip               TEXT NOT NULL,
    registered_at      REAL NOT NULL,
    removed_at         REAL,
    digest             TEXT NOT NULL,
    found_by_look_back INTEGER NOT NULL,
    has_picture        INTEGER NOT NULL,
    has_sound          INTEGER NOT NULL,
    PRIMARY KEY (clip, registered_at)
) WITHOUT ROWID;

-- Clips that are versions of each other or, with `duplicate`, the same. Each pair stands once.
CREATE TABLE relatives (
    clip      TEXT NOT NULL,
    other     TEXT NOT NULL,
    duplicate INTEGER NOT NULL,
    PRIMARY KEY (clip, other)
) WITHOUT ROWID;

-- The stretch of a channel's buffer that was searched for the clips registered at one moment.
CREATE TABLE look_backs (
    channel       TEXT NOT NULL,
    registered_at REAL NOT NULL,
    started_at    REAL NOT NULL,
    ended_at      REAL NOT NULL,
    PRIMARY KEY (channel, registered_at)
) WITHOUT ROWID;
