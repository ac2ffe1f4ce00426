PRAGMA application_id = 1245862226;
PRAGMA user_version = 6;
CREATE TABLE meta (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO meta VALUES ('events_size',0);
INSERT INTO meta VALUES ('jobs_succeeded',1);
INSERT INTO meta VALUES ('last_attempt',0);
INSERT INTO meta VALUES ('last_cluster',0);
INSERT INTO meta VALUES ('mirror_finished',1);
INSERT INTO meta VALUES ('mirror_format',1);
INSERT INTO meta VALUES ('mirror_last_end',2000.0);
INSERT INTO meta VALUES ('mirror_queued',1);
INSERT INTO meta VALUES ('yard_id','8439705745ec5b3b');
CREATE TABLE clusters (id INTEGER PRIMARY KEY, gate INTEGER NOT NULL, ad TEXT NOT NULL, uid INTEGER, workflow INTEGER) STRICT;
INSERT INTO clusters VALUES (1,0,'{"Owner":"alice"}',NULL,NULL);
INSERT INTO clusters VALUES (2,0,'{"MyType":"Job","TargetType":"Machine","ClusterId":2,"Owner":"alice","QDate":1002,"Cmd":"/bin/work"}',NULL,NULL);
CREATE TABLE intakes (cluster INTEGER PRIMARY KEY, admitted INTEGER NOT NULL) STRICT;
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
    , owner ANY DEFAULT '', batch ANY DEFAULT '', exit_code ANY DEFAULT '', submitted ANY DEFAULT '', entered ANY DEFAULT '', completed ANY DEFAULT '') STRICT;
INSERT INTO jobs VALUES (4294967296,5,0,NULL,NULL,NULL,0,NULL,2000.0,'{}',X'616C696365',NULL,0,1001,NULL,2000);
INSERT INTO jobs VALUES (8589934592,0,0,NULL,NULL,NULL,0,NULL,NULL,'{"ProcId":0,"JobStatus":1}',X'616C696365',NULL,NULL,1002,NULL,NULL);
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
INSERT INTO tallies VALUES (1,'""',0,0,0,0,0,1,0,0);
INSERT INTO tallies VALUES (2,'""',1,0,0,0,0,0,0,0);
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
    , owner TEXT, uid INTEGER, source TEXT, file TEXT, stored INTEGER) STRICT;
CREATE TABLE log_backlog (seq INTEGER PRIMARY KEY, path TEXT NOT NULL, uid INTEGER, form TEXT) STRICT;
CREATE TABLE requests (token TEXT NOT NULL UNIQUE, time REAL NOT NULL, reply TEXT NOT NULL) STRICT;
CREATE TABLE mail_backlog (seq INTEGER PRIMARY KEY, address TEXT NOT NULL, uid INTEGER) STRICT;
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
CREATE TABLE markers (
        source TEXT NOT NULL,
        file TEXT NOT NULL,
        marker TEXT NOT NULL,
        PRIMARY KEY (source, file)
    ) STRICT, WITHOUT ROWID;
INSERT INTO markers VALUES ('history','"d9233b1aaa58c294ce0f76745514172c"','[1,180,230633050,false]');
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
CREATE TABLE joins (
        key INTEGER PRIMARY KEY,
        waiting INTEGER NOT NULL,
        parents TEXT NOT NULL,
        children TEXT NOT NULL
    ) STRICT;
CREATE TABLE descriptions (key INTEGER PRIMARY KEY, description TEXT NOT NULL) STRICT;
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
INSERT INTO periods VALUES ('completed/14',0,1,0,4294967296,4294967296,2000.0,2000.0);
INSERT INTO periods VALUES ('completed/4',125,1,0,4294967296,4294967296,2000.0,2000.0);
INSERT INTO periods VALUES ('submitted/14',0,0,0,8589934592,8589934592,NULL,NULL);
INSERT INTO periods VALUES ('submitted/14',0,1,0,4294967296,4294967296,2000.0,2000.0);
INSERT INTO periods VALUES ('submitted/4',62,0,0,8589934592,8589934592,NULL,NULL);
INSERT INTO periods VALUES ('submitted/4',62,1,0,4294967296,4294967296,2000.0,2000.0);
CREATE TABLE submissions (
        id INTEGER PRIMARY KEY,
        owner TEXT NOT NULL,
        uid INTEGER,
        batch TEXT,
        latest INTEGER NOT NULL,
        parts INTEGER NOT NULL DEFAULT 0,
        idle INTEGER NOT NULL DEFAULT 0, running INTEGER NOT NULL DEFAULT 0, suspended INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, removing INTEGER NOT NULL DEFAULT 0, succeeded INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, removed INTEGER NOT NULL DEFAULT 0
    ) STRICT;
INSERT INTO submissions VALUES (4294967296,'"alice"',NULL,NULL,1,1,0,0,0,0,0,1,0,0);
INSERT INTO submissions VALUES (8589934592,'"alice"',NULL,NULL,2,1,1,0,0,0,0,0,0,0);
CREATE TABLE submission_parts (
        cluster INTEGER NOT NULL,
        batch TEXT NOT NULL,
        submission INTEGER NOT NULL,
        PRIMARY KEY (cluster, batch)
    ) STRICT, WITHOUT ROWID;
INSERT INTO submission_parts VALUES (1,'""',4294967296);
INSERT INTO submission_parts VALUES (2,'""',8589934592);
CREATE TABLE submitters (owner TEXT PRIMARY KEY, uid INTEGER, idle INTEGER NOT NULL DEFAULT 0, running INTEGER NOT NULL DEFAULT 0, suspended INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, removing INTEGER NOT NULL DEFAULT 0, succeeded INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, removed INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;
INSERT INTO submitters VALUES ('"alice"',NULL,1,0,0,0,0,1,0,0);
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
INSERT INTO usage VALUES (0,'"alice"','""',NULL,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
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
INSERT INTO timeline VALUES (3600,0,0.0,0.0,0.0,0.0,-999.0,0.0,0.0,0.0,1.0,0.0);
CREATE TABLE dropped (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, time REAL NOT NULL) STRICT;
CREATE TABLE dropping (cluster INTEGER PRIMARY KEY) STRICT;
CREATE TABLE output_backlog (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, uid INTEGER)
        STRICT, WITHOUT ROWID;
CREATE TABLE bases (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, ad TEXT NOT NULL) STRICT;
INSERT INTO bases VALUES (1,X'C4A566D64A25B1DF6CFF8266F3083282FA634561BC17A38B3708A3CB6439BC08','{"ClusterId":1,"ProcId":0,"Owner":"alice","QDate":1001,"Cmd":"/bin/work","JobStatus":4,"ExitCode":0,"CompletionDate":2000}');
CREATE TABLE base_uses (cluster INTEGER PRIMARY KEY, base INTEGER NOT NULL) STRICT;
INSERT INTO base_uses VALUES (1,1);
CREATE INDEX jobs_in_line ON jobs (shape, priority DESC) WHERE shape IS NOT NULL;
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;
CREATE INDEX jobs_attempting ON jobs (attempt) WHERE attempt IS NOT NULL;
CREATE INDEX jobs_in_queue ON jobs (key) WHERE finished IS NULL;
CREATE INDEX jobs_left_in_queue ON jobs (key) WHERE finished IS NULL AND state >= 5;
CREATE INDEX jobs_in_history ON jobs (finished) WHERE finished IS NOT NULL;
CREATE INDEX tallies_unfinished ON tallies (cluster)
        WHERE idle + running + suspended + held + removing > 0;
CREATE INDEX events_by_job ON events (job);
CREATE INDEX clusters_of_workflows ON clusters (workflow) WHERE workflow IS NOT NULL;
CREATE INDEX workflows_unfinished ON workflows (uid) WHERE phase < 2;
CREATE INDEX workflows_by_identity ON workflows (identity) WHERE identity IS NOT NULL;
CREATE INDEX workflows_nested ON workflows (parent) WHERE parent IS NOT NULL;
CREATE INDEX nodes_by_stage ON nodes (workflow, stage, priority DESC);
CREATE INDEX nodes_by_category ON nodes (workflow, category, stage, priority DESC)
        WHERE category IS NOT NULL;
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
CREATE INDEX history_by_owner ON jobs (owner, finished) WHERE finished IS NOT NULL;
CREATE INDEX history_by_batch ON jobs (batch, finished) WHERE finished IS NOT NULL;
CREATE INDEX history_by_state ON jobs (state, finished) WHERE finished IS NOT NULL;
CREATE INDEX history_by_exit_code ON jobs (exit_code, finished) WHERE finished IS NOT NULL;
CREATE INDEX submissions_by_age ON submissions (latest);
CREATE INDEX submissions_by_owner ON submissions (owner, latest);
CREATE INDEX submissions_by_name ON submissions (batch, owner) WHERE batch IS NOT NULL;
CREATE INDEX submissions_unfinished ON submissions (latest)
        WHERE idle + running + suspended + held + removing > 0;
CREATE INDEX parts_of_submissions ON submission_parts (submission);
CREATE VIEW arrivals (cluster, batch, owner, uid, workflow, is_named) AS SELECT 0, 0, 0, 0, 0, 0;
CREATE TRIGGER arrival INSTEAD OF INSERT ON arrivals BEGIN
        INSERT INTO submission_parts VALUES (new.cluster, new.batch, coalesce(
            (SELECT submission FROM submission_parts WHERE cluster = new.workflow),
            (SELECT id FROM submissions WHERE batch = new.batch AND owner = new.owner AND new.is_named),
            (SELECT max(id) + 1 FROM submissions
             WHERE id BETWEEN new.cluster << 32 AND (new.cluster + 1 << 32) - 1),
            new.cluster << 32));
        INSERT INTO submissions (id, owner, uid, batch, latest, parts)
            VALUES ((SELECT submission FROM submission_parts WHERE cluster = new.cluster AND batch = new.batch), new.owner, new.uid, iif(new.is_named, new.batch, NULL),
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
        UPDATE submissions SET idle = idle + new.idle, running = running + new.running, suspended = suspended + new.suspended, held = held + new.held, removing = removing + new.removing, succeeded = succeeded + new.succeeded, failed = failed + new.failed, removed = removed + new.removed WHERE id = (SELECT submission FROM submission_parts WHERE cluster = new.cluster AND batch = new.batch);
        UPDATE submitters SET idle = idle + new.idle, running = running + new.running, suspended = suspended + new.suspended, held = held + new.held, removing = removing + new.removing, succeeded = succeeded + new.succeeded, failed = failed + new.failed, removed = removed + new.removed WHERE owner = (SELECT owner FROM submissions WHERE id = (SELECT submission FROM submission_parts WHERE cluster = new.cluster AND batch = new.batch));
    END;
CREATE TRIGGER tally_changed AFTER UPDATE ON tallies BEGIN
        UPDATE submissions SET idle = idle + new.idle - old.idle, running = running + new.running - old.running, suspended = suspended + new.suspended - old.suspended, held = held + new.held - old.held, removing = removing + new.removing - old.removing, succeeded = succeeded + new.succeeded - old.succeeded, failed = failed + new.failed - old.failed, removed = removed + new.removed - old.removed WHERE id = (SELECT submission FROM submission_parts WHERE cluster = new.cluster AND batch = new.batch);
        UPDATE submitters SET idle = idle + new.idle - old.idle, running = running + new.running - old.running, suspended = suspended + new.suspended - old.suspended, held = held + new.held - old.held, removing = removing + new.removing - old.removing, succeeded = succeeded + new.succeeded - old.succeeded, failed = failed + new.failed - old.failed, removed = removed + new.removed - old.removed WHERE owner = (SELECT owner FROM submissions WHERE id = (SELECT submission FROM submission_parts WHERE cluster = new.cluster AND batch = new.batch));
    END;
CREATE TRIGGER tally_dropped AFTER DELETE ON tallies BEGIN
        UPDATE submissions SET idle = idle - old.idle, running = running - old.running, suspended = suspended - old.suspended, held = held - old.held, removing = removing - old.removing, succeeded = succeeded - old.succeeded, failed = failed - old.failed, removed = removed - old.removed WHERE id = (SELECT submission FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch);
        UPDATE submitters SET idle = idle - old.idle, running = running - old.running, suspended = suspended - old.suspended, held = held - old.held, removing = removing - old.removing, succeeded = succeeded - old.succeeded, failed = failed - old.failed, removed = removed - old.removed WHERE owner = (SELECT owner FROM submissions WHERE id = (SELECT submission FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch));
        DELETE FROM submissions WHERE id = (SELECT submission FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch) AND parts = 1;
        UPDATE submissions SET parts = parts - 1 WHERE id = (SELECT submission FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch);
        DELETE FROM submission_parts WHERE cluster = old.cluster AND batch = old.batch;
    END;
CREATE INDEX dependents_by_cluster ON dependents (cluster);
