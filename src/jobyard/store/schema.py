"""The store's tables, as numbered migrations. A released migration is never changed; a new one is appended.

Text that came from users is stored as JSON, which is ASCII: SQLite cannot take bytes that are not UTF-8.
"""

from .rollups import ROLLUPS

APPLICATION_ID = 0x4A425952  # "JBYR"

MIGRATIONS = [
    """
    CREATE TABLE meta (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT, WITHOUT ROWID;
    INSERT INTO meta VALUES ('yard_id', lower(hex(randomblob(8)))), ('last_cluster', 0), ('last_attempt', 0);

    CREATE TABLE clusters (id INTEGER PRIMARY KEY, gate INTEGER NOT NULL, ad TEXT NOT NULL) STRICT;

    -- A row lasts while max_idle or max_materialize keeps the jobs from proc id `admitted` out of the queue.
    CREATE TABLE intakes (cluster INTEGER PRIMARY KEY, admitted INTEGER NOT NULL) STRICT;

    -- The key is the cluster id times 2^32, plus the proc id. The columns are those of model.job.Job.
    CREATE TABLE jobs (
        key INTEGER PRIMARY KEY,
        state INTEGER NOT NULL,
        priority INTEGER NOT NULL,
        shape TEXT,
        due REAL,
        attempt INTEGER,
        attempt_started INTEGER NOT NULL DEFAULT 0,
        stop_reason TEXT,
        finished REAL,
        attrs TEXT NOT NULL
    ) STRICT;
    CREATE INDEX jobs_in_line ON jobs (shape, priority DESC) WHERE shape IS NOT NULL;
    CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;
    CREATE INDEX jobs_attempting ON jobs (attempt) WHERE attempt IS NOT NULL;
    CREATE INDEX jobs_in_queue ON jobs (key) WHERE finished IS NULL;
    CREATE INDEX jobs_left_in_queue ON jobs (key) WHERE finished IS NULL AND state >= 5;
    CREATE INDEX jobs_in_history ON jobs (finished) WHERE finished IS NOT NULL;

    -- Jobs counted by state, so that summing up and waiting never read the jobs themselves.
    CREATE TABLE tallies (
        cluster INTEGER NOT NULL,
        batch TEXT NOT NULL,
        idle INTEGER NOT NULL,
        running INTEGER NOT NULL,
        suspended INTEGER NOT NULL,
        held INTEGER NOT NULL,
        removing INTEGER NOT NULL,
        succeeded INTEGER NOT NULL,
        failed INTEGER NOT NULL,
        removed INTEGER NOT NULL,
        PRIMARY KEY (cluster, batch)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX tallies_unfinished ON tallies (cluster)
        WHERE idle + running + suspended + held + removing > 0;

    -- A prerequisite is a job's key, or minus a cluster id. A row lasts until the gate of `cluster` opens.
    CREATE TABLE dependents (
        prerequisite INTEGER NOT NULL,
        cluster INTEGER NOT NULL,
        PRIMARY KEY (prerequisite, cluster)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        time REAL NOT NULL,
        job INTEGER NOT NULL,
        type TEXT NOT NULL,
        attrs TEXT NOT NULL
    ) STRICT;

    -- Events that have yet to be written to a job's `log` file.
    CREATE TABLE log_backlog (seq INTEGER PRIMARY KEY, path TEXT NOT NULL) STRICT;

    -- The replies to recent requests, so that one sent again after a broken connection is not done twice.
    CREATE TABLE requests (token TEXT NOT NULL UNIQUE, time REAL NOT NULL, reply TEXT NOT NULL) STRICT;
    """,
    """
    -- A uid is set only in a shared yard. An event's says who, beside the admins, may read it.
    ALTER TABLE clusters ADD COLUMN uid INTEGER;
    ALTER TABLE events ADD COLUMN owner TEXT;
    ALTER TABLE events ADD COLUMN uid INTEGER;
    ALTER TABLE events ADD COLUMN source TEXT;  -- null for the yard's own
    ALTER TABLE events ADD COLUMN file TEXT;
    ALTER TABLE events ADD COLUMN stored INTEGER;  -- what retention counts from
    CREATE INDEX events_by_job ON events (job);
    INSERT INTO meta SELECT 'events_size', coalesce(sum(80 + length(attrs)), 0) FROM events;

    ALTER TABLE log_backlog ADD COLUMN uid INTEGER;
    ALTER TABLE log_backlog ADD COLUMN form TEXT;
    CREATE TABLE mail_backlog (seq INTEGER PRIMARY KEY, address TEXT NOT NULL, uid INTEGER) STRICT;

    -- `seq` is the last event that was acknowledged. A private yard's consumers, and sinks, have uid -1.
    CREATE TABLE consumers (
        uid INTEGER NOT NULL,
        name TEXT NOT NULL,
        seq INTEGER NOT NULL,
        updated REAL NOT NULL,
        PRIMARY KEY (uid, name)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE sources (
        name TEXT PRIMARY KEY,
        first_seq INTEGER NOT NULL,
        description TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;

    -- Committed together with the events that were read up to them.
    CREATE TABLE markers (
        source TEXT NOT NULL,
        file TEXT NOT NULL,
        marker TEXT NOT NULL,
        PRIMARY KEY (source, file)
    ) STRICT, WITHOUT ROWID;
    """,
    """
    ALTER TABLE clusters ADD COLUMN workflow INTEGER;  -- the one that queued it
    CREATE INDEX clusters_of_workflows ON clusters (workflow) WHERE workflow IS NOT NULL;

    -- The id is that of its own cluster. The columns are those of model.workflow.Workflow.
    CREATE TABLE workflows (
        id INTEGER PRIMARY KEY,
        format INTEGER NOT NULL,
        uid INTEGER,
        phase INTEGER NOT NULL,
        parent INTEGER,
        identity TEXT,
        standing TEXT NOT NULL,
        outline TEXT NOT NULL,
        origin TEXT NOT NULL
    ) STRICT;
    CREATE INDEX workflows_unfinished ON workflows (uid) WHERE phase < 2;
    CREATE INDEX workflows_by_identity ON workflows (identity) WHERE identity IS NOT NULL;
    CREATE INDEX workflows_nested ON workflows (parent) WHERE parent IS NOT NULL;

    -- In these three, the key is the workflow's id times 2^32, plus an index. Arrays hold such indexes.
    CREATE TABLE nodes (
        key INTEGER PRIMARY KEY,
        workflow INTEGER NOT NULL,
        stage INTEGER NOT NULL,
        first_stage INTEGER NOT NULL,
        waiting INTEGER NOT NULL,  -- for this many of the joins in `above`
        priority INTEGER NOT NULL,
        category INTEGER,  -- only one that has a limit
        category_limit INTEGER,
        cluster INTEGER,
        attempt TEXT NOT NULL,
        node TEXT NOT NULL,
        above TEXT NOT NULL,
        below TEXT NOT NULL
    ) STRICT;
    CREATE INDEX nodes_by_stage ON nodes (workflow, stage, priority DESC);
    CREATE INDEX nodes_by_category ON nodes (workflow, category, stage, priority DESC)
        WHERE category IS NOT NULL;

    -- One for each PARENT line. `waiting` counts the parents that are not done.
    CREATE TABLE joins (
        key INTEGER PRIMARY KEY,
        waiting INTEGER NOT NULL,
        parents TEXT NOT NULL,
        children TEXT NOT NULL
    ) STRICT;
    CREATE TABLE descriptions (key INTEGER PRIMARY KEY, description TEXT NOT NULL) STRICT;
    """,
    """
    -- Copies of attributes: see store/indexing.py. The default leaves a row to the evaluator.
    ALTER TABLE jobs ADD COLUMN owner ANY DEFAULT '';
    ALTER TABLE jobs ADD COLUMN batch ANY DEFAULT '';
    ALTER TABLE jobs ADD COLUMN exit_code ANY DEFAULT '';
    ALTER TABLE jobs ADD COLUMN submitted ANY DEFAULT '';
    ALTER TABLE jobs ADD COLUMN entered ANY DEFAULT '';
    ALTER TABLE jobs ADD COLUMN completed ANY DEFAULT '';

    -- Jobs with one value lie in the order of their keys. What nearly all queued jobs have is left out.
    CREATE INDEX queued_by_owner ON jobs (owner) WHERE finished IS NULL;
    CREATE INDEX queued_by_batch ON jobs (batch) WHERE finished IS NULL AND batch IS NOT NULL;
    CREATE INDEX queued_by_state ON jobs (state) WHERE finished IS NULL AND state > 0;
    CREATE INDEX queued_by_exit_code ON jobs (exit_code) WHERE finished IS NULL AND exit_code IS NOT NULL;
    CREATE INDEX queued_by_submitted ON jobs (submitted) WHERE finished IS NULL;
    CREATE INDEX queued_by_entered ON jobs (entered) WHERE finished IS NULL;
    CREATE INDEX queued_by_completed ON jobs (completed) WHERE finished IS NULL AND completed IS NOT NULL;
    CREATE INDEX finished_by_owner ON jobs (owner) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_batch ON jobs (batch) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_state ON jobs (state) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_exit_code ON jobs (exit_code) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_submitted ON jobs (submitted) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_entered ON jobs (entered) WHERE finished IS NOT NULL;
    CREATE INDEX finished_by_completed ON jobs (completed) WHERE finished IS NOT NULL;

    -- In these, they lie in the order in which they finished.
    CREATE INDEX history_by_owner ON jobs (owner, finished) WHERE finished IS NOT NULL;
    CREATE INDEX history_by_batch ON jobs (batch, finished) WHERE finished IS NOT NULL;
    CREATE INDEX history_by_state ON jobs (state, finished) WHERE finished IS NOT NULL;
    CREATE INDEX history_by_exit_code ON jobs (exit_code, finished) WHERE finished IS NOT NULL;

    -- Where the jobs lie whose time is in one period. Bounds only ever widen.
    -- The name is that of a column of jobs, and the number of bits that are dropped from it, as in entered/4.
    CREATE TABLE periods (
        name TEXT NOT NULL,
        period INTEGER NOT NULL,
        is_finished INTEGER NOT NULL,
        age INTEGER NOT NULL,  -- about the days from QDate to EnteredCurrentStatus: it sets stragglers apart
        first_key INTEGER NOT NULL,
        last_key INTEGER NOT NULL,
        first_finished REAL,
        last_finished REAL,
        PRIMARY KEY (name, is_finished, period, age)
    ) STRICT, WITHOUT ROWID;
    """,
    ROLLUPS,
    """
    -- Runs of cluster ids that retention dropped from history, each with when it last grew.
    CREATE TABLE dropped (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, time REAL NOT NULL) STRICT;
    -- Those of them that still have rows.
    CREATE TABLE dropping (cluster INTEGER PRIMARY KEY) STRICT;
    -- Runs of keys of dropped jobs whose captured output has yet to be removed.
    CREATE TABLE output_backlog (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, uid INTEGER)
        STRICT, WITHOUT ROWID;
    CREATE INDEX dependents_by_cluster ON dependents (cluster);
    """,
]
FIRST_INDEXED = 4
"""The migration after which the jobs that a store already has must be indexed."""
