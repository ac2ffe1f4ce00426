"""The migration that adds the sums behind `list` and the reports, so that none of them reads finished jobs.

Triggers keep `submissions` and `submitters` in step with `tallies`, whoever writes that. A tally's cluster
must be stored before it, and a tally is changed by UPDATE or an upsert: REPLACE would skip a trigger.
"""

_STATES = ("idle", "running", "suspended", "held", "removing", "succeeded", "failed", "removed")
_COUNTS = ", ".join(f"{state} INTEGER NOT NULL DEFAULT 0" for state in _STATES)
_ITS_SUBMISSION = (
    "(SELECT submission FROM submission_parts WHERE cluster = {0}.cluster AND batch = {0}.batch)"
)


def _add(change: str, row: str) -> str:
    sums = ", ".join(f"{state} = {state} {change.format(state)}" for state in _STATES)
    submission = _ITS_SUBMISSION.format(row)
    return f"""UPDATE submissions SET {sums} WHERE id = {submission};
        UPDATE submitters SET {sums} WHERE owner = (SELECT owner FROM submissions WHERE id = {submission});"""


ROLLUPS = f"""
    -- The id is its first cluster's times 2^32, plus the number of earlier ones that began in that cluster.
    -- `batch` is set if later clusters of that name join it. `latest` is the last of its clusters.
    CREATE TABLE submissions (
        id INTEGER PRIMARY KEY,
        owner TEXT NOT NULL,
        uid INTEGER,
        batch TEXT,
        latest INTEGER NOT NULL,
        parts INTEGER NOT NULL DEFAULT 0,
        {_COUNTS}
    ) STRICT;
    CREATE INDEX submissions_by_age ON submissions (latest);
    CREATE INDEX submissions_by_owner ON submissions (owner, latest);
    CREATE INDEX submissions_by_name ON submissions (batch, owner) WHERE batch IS NOT NULL;
    CREATE INDEX submissions_unfinished ON submissions (latest)
        WHERE idle + running + suspended + held + removing > 0;

    CREATE TABLE submission_parts (
        cluster INTEGER NOT NULL,
        batch TEXT NOT NULL,
        submission INTEGER NOT NULL,
        PRIMARY KEY (cluster, batch)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX parts_of_submissions ON submission_parts (submission);

    CREATE TABLE submitters (owner TEXT PRIMARY KEY, uid INTEGER, {_COUNTS}) STRICT, WITHOUT ROWID;

    CREATE TABLE earlier_tallies AS SELECT * FROM tallies;
    DELETE FROM tallies;

    CREATE VIEW arrivals (cluster, batch, owner, uid, workflow, is_named) AS SELECT 0, 0, 0, 0, 0, 0;
    CREATE TRIGGER arrival INSTEAD OF INSERT ON arrivals BEGIN
        INSERT INTO submission_parts VALUES (new.cluster, new.batch, coalesce(
            (SELECT submission FROM submission_parts WHERE cluster = new.workflow),
            (SELECT id FROM submissions WHERE batch = new.batch AND owner = new.owner AND new.is_named),
            (SELECT max(id) + 1 FROM submissions
             WHERE id BETWEEN new.cluster << 32 AND (new.cluster + 1 << 32) - 1),
            new.cluster << 32));
        INSERT INTO submissions (id, owner, uid, batch, latest, parts)
            VALUES ({_ITS_SUBMISSION.format("new")}, new.owner, new.uid, iif(new.is_named, new.batch, NULL),
                    new.cluster, 1)
            ON CONFLICT DO UPDATE SET latest = max(latest, excluded.latest), parts = parts + 1;
        INSERT INTO submitters (owner, uid) VALUES (new.owner, new.uid) ON CONFLICT DO NOTHING;
    END;

    CREATE TRIGGER tally_added AFTER INSERT ON tallies BEGIN
        INSERT INTO arrivals
            SELECT new.cluster, new.batch,
                coalesce(ad -> 'Owner', (SELECT attrs -> 'Owner' FROM jobs WHERE key >= new.cluster << 32
                                         AND key < new.cluster + 1 << 32), 'null'),
                clusters.uid, coalesce(clusters.workflow, workflows.id),
                new.batch != '""' AND workflows.id IS NULL
            FROM (SELECT 1) LEFT JOIN clusters ON clusters.id = new.cluster
                LEFT JOIN workflows ON workflows.id = new.cluster;
        {_add("+ new.{0}", "new")}
    END;

    CREATE TRIGGER tally_changed AFTER UPDATE ON tallies BEGIN
        {_add("+ new.{0} - old.{0}", "new")}
    END;

    CREATE TRIGGER tally_dropped AFTER DELETE ON tallies BEGIN
        {_add("- old.{0}", "old")}
        DELETE FROM submissions WHERE id = {_ITS_SUBMISSION.format("old")} AND parts = 1;
        UPDATE submissions SET parts = parts - 1 WHERE id = {_ITS_SUBMISSION.format("old")};
        DELETE FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch;
    END;

    INSERT INTO tallies SELECT * FROM earlier_tallies ORDER BY cluster;
    DROP TABLE earlier_tallies;

    -- What finished jobs used, by the hour. It outlasts them. The columns are those of model.usage.MEASURES.
    CREATE TABLE usage (
        hour INTEGER NOT NULL,
        owner TEXT NOT NULL,
        batch TEXT NOT NULL,
        uid INTEGER,
        succeeded REAL NOT NULL,
        failed REAL NOT NULL,
        removed REAL NOT NULL,
        started REAL NOT NULL,
        waited REAL NOT NULL,
        wall REAL NOT NULL,
        cpu REAL NOT NULL,
        cpu_used REAL NOT NULL,
        gpu REAL NOT NULL,
        measured REAL NOT NULL,
        memory_requested REAL NOT NULL,
        memory_used REAL NOT NULL,
        PRIMARY KEY (hour, owner, batch)
    ) STRICT, WITHOUT ROWID;

    -- How finished jobs changed the yard's load in the `grain` seconds from `time`; see model.timeline.
    CREATE TABLE timeline (
        grain INTEGER NOT NULL,
        time INTEGER NOT NULL,
        queued REAL NOT NULL,
        running REAL NOT NULL,
        cpus REAL NOT NULL,
        gpus REAL NOT NULL,
        queued_lag REAL NOT NULL,
        running_lag REAL NOT NULL,
        cpus_lag REAL NOT NULL,
        gpus_lag REAL NOT NULL,
        finished REAL NOT NULL,
        failed REAL NOT NULL,
        PRIMARY KEY (grain, time)
    ) STRICT, WITHOUT ROWID;

    INSERT INTO meta SELECT 'uncharged', 1 WHERE EXISTS (SELECT 1 FROM jobs WHERE state >= 5);
"""
