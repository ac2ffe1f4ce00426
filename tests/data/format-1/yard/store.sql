PRAGMA application_id = 1245862226;
PRAGMA user_version = 6;
CREATE TABLE meta (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO meta VALUES ('events_size',7768);
INSERT INTO meta VALUES ('jobs_failed',1);
INSERT INTO meta VALUES ('jobs_succeeded',2);
INSERT INTO meta VALUES ('keeper_epoch','5707bb5e1907d66f');
INSERT INTO meta VALUES ('last_attempt',6);
INSERT INTO meta VALUES ('last_cluster',8);
INSERT INTO meta VALUES ('machine','715686bd3566369d2413d4afdcc6584f3123b34cd28f7abac0a7f6df665d09a6');
INSERT INTO meta VALUES ('yard_id','6b7802d60d18c338');
CREATE TABLE clusters (id INTEGER PRIMARY KEY, gate INTEGER NOT NULL, ad TEXT NOT NULL, uid INTEGER, workflow INTEGER) STRICT;
INSERT INTO clusters VALUES (1,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Cmd":"/usr/bin/sh","Argv0":"sh","Arguments":"-c echo'' ''out'' ''$JOBYARD_PROC;'' ''exit'' ''$JOBYARD_PROC","Environment":"PATH=/usr/bin:/bin JOBYARD_HOME=@ROOT@/yard","ExactEnvironment":true,"Iwd":"@ROOT@/work","UserLog":"@ROOT@/work/user.log","JobBatchName":"sweep","Owner":"nobody","QDate":1798607095,"EnteredCurrentStatus":1798607095,"SubmitHost":"example-host"}',NULL,NULL);
INSERT INTO clusters VALUES (2,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Cmd":"/usr/bin/sh","Argv0":"sh","Arguments":"count.sh @ROOT@/work/gate","Environment":"PATH=/usr/bin:/bin JOBYARD_HOME=@ROOT@/yard","ExactEnvironment":true,"Iwd":"@ROOT@/work","Out":"@ROOT@/work/count.out","UserLog":"@ROOT@/work/user.log","SuccessCheckpointExitCode":85,"TransferCheckpoint":"count.state","CheckpointOutputs":"count.rows","Owner":"nobody","QDate":1798607096,"EnteredCurrentStatus":1798607096,"SubmitHost":"example-host"}',NULL,NULL);
INSERT INTO clusters VALUES (3,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"SuccessCheckpointExitCode":85,"TransferOutput":"count.rows","Rank":0.0,"JobNotification":0,"LeaveJobInQueue":false,"JobLeaseDuration":2400,"Iwd":"@ROOT@/work","ShouldTransferFiles":"YES","WhenToTransferOutput":"ON_EXIT","TransferInput":"count.sh","TransferOutputRemaps":"count.rows = boxed.rows","Cmd":"/bin/sh","TransferExecutable":false,"Args":"count.sh @ROOT@/work/gate","Environment":"","TransferIn":false,"Out":"boxed.out","StreamOut":false,"Err":"/dev/null","TransferErr":false,"WantFTOnCheckpoint":true,"Owner":"nobody","QDate":1798607096,"EnteredCurrentStatus":1798607096,"SubmitHost":"example-host"}',NULL,NULL);
INSERT INTO clusters VALUES (4,1,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Cmd":"/usr/bin/sh","Argv0":"sh","Arguments":"-c echo'' ''after","Environment":"PATH=/usr/bin:/bin JOBYARD_HOME=@ROOT@/yard","ExactEnvironment":true,"Iwd":"@ROOT@/work","Owner":"nobody","QDate":1798607097,"EnteredCurrentStatus":1798607097,"SubmitHost":"example-host","AfterJobs":"2"}',NULL,NULL);
INSERT INTO clusters VALUES (5,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Cmd":"/usr/bin/sh","Argv0":"sh","Arguments":"-c echo'' ''$JOBYARD_JOB_ID'' ''>>'' ''last.starts;'' ''until'' ''['' ''-e'' ''last.open'' ''];'' ''do'' ''sleep'' ''0.02;'' ''done;'' ''exit'' ''7","Environment":"PATH=/usr/bin:/bin JOBYARD_HOME=@ROOT@/yard","ExactEnvironment":true,"Iwd":"@ROOT@/work","Owner":"nobody","QDate":1798607097,"EnteredCurrentStatus":1798607097,"SubmitHost":"example-host"}',NULL,NULL);
INSERT INTO clusters VALUES (6,0,'{"MyType":"Job","JobUniverse":7,"JobPrio":0,"RequestCpus":0,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"JobBatchName":"flow.dag+6","Cmd":"@ROOT@/work/flow.dag","Iwd":"@ROOT@/work","Out":"/dev/null","Err":"/dev/null","DAG_File":"@ROOT@/work/flow.dag","DAG_Engine":"local","Owner":"nobody","QDate":1798607097,"EnteredCurrentStatus":1798607097,"SubmitHost":"example-host"}',NULL,NULL);
INSERT INTO clusters VALUES (7,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Rank":0.0,"JobNotification":0,"LeaveJobInQueue":false,"JobLeaseDuration":2400,"Iwd":"@ROOT@/work","ShouldTransferFiles":"IF_NEEDED","WhenToTransferOutput":"ON_EXIT","Cmd":"/bin/sh","Arguments":"-c echo'' ''A'' ''>>'' ''flow.ran","Environment":"","TransferIn":false,"Out":"/dev/null","TransferOut":false,"Err":"/dev/null","TransferErr":false,"DAGManJobId":6,"DAGNodeName":"A","DAGParentNodeNames":"","DAGManNodeRetry":0,"SubmitEventNotes":"DAG Node: A","DAGMemberOf":6,"DAGMemberNode":0,"JobBatchName":"flow.dag+6","Owner":"nobody","QDate":1798607097,"EnteredCurrentStatus":1798607097,"SubmitHost":"example-host"}',NULL,6);
INSERT INTO clusters VALUES (8,0,'{"MyType":"Job","JobUniverse":5,"JobPrio":0,"RequestCpus":1,"In":"/dev/null","NumJobStarts":0,"NumJobCompletions":0,"NumHolds":0,"ExitBySignal":false,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"CumulativeSuspensionTime":0,"TotalSuspensions":0,"JobUmask":18,"Rank":0.0,"JobNotification":0,"LeaveJobInQueue":false,"JobLeaseDuration":2400,"Iwd":"@ROOT@/work","ShouldTransferFiles":"IF_NEEDED","WhenToTransferOutput":"ON_EXIT","Cmd":"/bin/sh","Arguments":"-c echo'' ''B'' ''>>'' ''flow.ran","Environment":"","TransferIn":false,"Out":"/dev/null","TransferOut":false,"Err":"/dev/null","TransferErr":false,"HoldReason":"submitted on hold at user''s request","HoldReasonCode":15,"DAGManJobId":6,"DAGNodeName":"B","DAGParentNodeNames":"A","DAGManNodeRetry":0,"SubmitEventNotes":"DAG Node: B","DAGMemberOf":6,"DAGMemberNode":1,"JobBatchName":"flow.dag+6","Owner":"nobody","QDate":1798607097,"EnteredCurrentStatus":1798607097,"SubmitHost":"example-host"}',NULL,6);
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
INSERT INTO jobs VALUES (4294967296,5,0,NULL,NULL,NULL,0,NULL,1798607095.9262924,'{"NumJobStarts":1,"JobCurrentStartDate":1798607095,"JobStartDate":1798607095,"RemoteHost":"example-host","EnteredCurrentStatus":1798607095,"ExitBySignal":false,"ExitCode":0,"LastRemoteWallClockTime":0.0,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"NumJobCompletions":1,"CompletionDate":1798607095}',X'6E6F626F6479',X'7377656570',0,1798607095,1798607095,1798607095);
INSERT INTO jobs VALUES (4294967297,6,0,NULL,NULL,NULL,0,NULL,1798607095.9270117,'{"NumJobStarts":1,"JobCurrentStartDate":1798607095,"JobStartDate":1798607095,"RemoteHost":"example-host","EnteredCurrentStatus":1798607095,"ExitBySignal":false,"ExitCode":1,"LastRemoteWallClockTime":0.0,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"NumJobCompletions":1,"CompletionDate":1798607095}',X'6E6F626F6479',X'7377656570',1,1798607095,1798607095,1798607095);
INSERT INTO jobs VALUES (8589934592,3,0,NULL,NULL,NULL,0,NULL,NULL,'{"NumJobStarts":1,"JobCurrentStartDate":1798607096,"JobStartDate":1798607096,"RemoteHost":"example-host","EnteredCurrentStatus":1798607097,"LastCheckpointReport":[3,3],"CheckpointLedger":"{\"format\":1,\"attempt\":3,\"serial\":3,\"next\":3,\"kept\":[{\"number\":1,\"path\":\"@ROOT@/yard/spool/checkpoint-2.0-0/generation-1\",\"time\":1798607096.91714,\"work\":0.017131315999904473,\"size\":2},{\"number\":2,\"path\":\"@ROOT@/yard/spool/checkpoint-2.0-0/generation-2\",\"time\":1798607096.9758627,\"work\":0.03355202099987764,\"size\":2}],\"start\":{\"number\":0,\"attempt\":3,\"time\":1798607096.8668642,\"work\":0.0,\"root\":\"@ROOT@/work\",\"patterns\":[\"count.state\",\"count.rows\"],\"entries\":[],\"images\":[],\"census\":{}},\"opened\":{},\"contents\":\"b29a843b4800de4b5376d7149bd6450dcdf156707019f0c5a4704708024ad614\",\"restarts\":-1,\"resumed\":0,\"setbacks\":0}","CheckpointNumber":2,"LastCheckpointTime":1798607096,"ResidentSetSize":6988,"MemoryUsage":7,"VacateReason":"via jobyard hold (by user nobody)","HoldReason":"via jobyard hold (by user nobody)","HoldReasonCode":1,"HoldReasonSubCode":0,"NumHolds":1,"NumHoldsByReason":{"UserRequest":1},"LastRemoteWallClockTime":1.0,"RemoteWallClockTime":1.0,"RemoteUserCpu":0.05,"RemoteSysCpu":0.02}',X'6E6F626F6479',NULL,NULL,1798607096,1798607097,NULL);
INSERT INTO jobs VALUES (12884901888,3,0,NULL,NULL,NULL,0,NULL,NULL,'{"NumJobStarts":1,"JobCurrentStartDate":1798607097,"JobStartDate":1798607097,"RemoteHost":"example-host","EnteredCurrentStatus":1798607097,"LastCheckpointReport":[4,3],"CheckpointLedger":"{\"format\":1,\"attempt\":4,\"serial\":3,\"next\":3,\"kept\":[{\"number\":1,\"path\":\"@ROOT@/yard/spool/checkpoint-3.0-0/generation-1\",\"time\":1798607097.1150365,\"work\":0.016651147999937166,\"size\":20},{\"number\":2,\"path\":\"@ROOT@/yard/spool/checkpoint-3.0-0/generation-2\",\"time\":1798607097.1656022,\"work\":0.03926764099992397,\"size\":38}],\"start\":{\"number\":0,\"attempt\":4,\"time\":1798607097.077344,\"work\":0.0,\"root\":\"@ROOT@/yard/spool/checkpoint-3.0-0/scratch\",\"patterns\":[],\"entries\":[],\"images\":[],\"census\":{}},\"opened\":{},\"contents\":\"b29a843b4800de4b5376d7149bd6450dcdf156707019f0c5a4704708024ad614\",\"restarts\":-1,\"resumed\":0,\"setbacks\":0}","CheckpointNumber":2,"LastCheckpointTime":1798607097,"ResidentSetSize":220,"MemoryUsage":1,"VacateReason":"via jobyard hold (by user nobody)","HoldReason":"via jobyard hold (by user nobody)","HoldReasonCode":1,"HoldReasonSubCode":0,"NumHolds":1,"NumHoldsByReason":{"UserRequest":1},"LastRemoteWallClockTime":0.0,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.06,"RemoteSysCpu":0.01}',X'6E6F626F6479',NULL,NULL,1798607096,1798607097,NULL);
INSERT INTO jobs VALUES (17179869184,0,0,NULL,NULL,NULL,0,NULL,NULL,'{}',X'6E6F626F6479',NULL,NULL,1798607097,1798607097,NULL);
INSERT INTO jobs VALUES (21474836480,1,0,NULL,NULL,5,1,NULL,NULL,'{"NumJobStarts":1,"JobCurrentStartDate":1798607097,"JobStartDate":1798607097,"RemoteHost":"example-host","JobPid":32619,"EnteredCurrentStatus":1798607097,"AttemptUserCpu":0.0,"AttemptSysCpu":0.0,"ResidentSetSize":220,"MemoryUsage":1}',X'6E6F626F6479',NULL,NULL,1798607097,1798607097,NULL);
INSERT INTO jobs VALUES (25769803776,1,0,NULL,NULL,NULL,1,NULL,NULL,'{"DAG_NodesTotal":3,"DAG_NodesUnready":1,"DAG_NodesReady":0,"DAG_NodesPrerun":0,"DAG_NodesQueued":1,"DAG_NodesPostrun":0,"DAG_NodesDone":1,"DAG_NodesFailed":0,"DAG_NodesFutile":0,"DAG_JobsIdle":0,"DAG_JobsRunning":0,"DAG_JobsHeld":1,"DAG_Status":0,"DAG_Warnings":null,"NumJobStarts":1,"JobCurrentStartDate":1798607097,"JobStartDate":1798607097,"RemoteHost":"example-host","EnteredCurrentStatus":1798607097}',X'6E6F626F6479',X'666C6F772E6461672B36',NULL,1798607097,1798607097,NULL);
INSERT INTO jobs VALUES (30064771072,5,0,NULL,NULL,NULL,0,NULL,1798607097.8489373,'{"NumJobStarts":1,"JobCurrentStartDate":1798607097,"JobStartDate":1798607097,"RemoteHost":"example-host","EnteredCurrentStatus":1798607097,"ExitBySignal":false,"ExitCode":0,"LastRemoteWallClockTime":0.0,"RemoteWallClockTime":0.0,"RemoteUserCpu":0.0,"RemoteSysCpu":0.0,"NumJobCompletions":1,"CompletionDate":1798607097}',X'6E6F626F6479',X'666C6F772E6461672B36',0,1798607097,1798607097,1798607097);
INSERT INTO jobs VALUES (34359738368,3,0,NULL,NULL,NULL,0,NULL,NULL,'{}',X'6E6F626F6479',X'666C6F772E6461672B36',NULL,1798607097,1798607097,NULL);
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
INSERT INTO tallies VALUES (1,'"sweep"',0,0,0,0,0,1,1,0);
INSERT INTO tallies VALUES (2,'""',0,0,0,1,0,0,0,0);
INSERT INTO tallies VALUES (3,'""',0,0,0,1,0,0,0,0);
INSERT INTO tallies VALUES (4,'""',1,0,0,0,0,0,0,0);
INSERT INTO tallies VALUES (5,'""',0,1,0,0,0,0,0,0);
INSERT INTO tallies VALUES (6,'"flow.dag+6"',0,1,0,0,0,0,0,0);
INSERT INTO tallies VALUES (7,'"flow.dag+6"',0,0,0,0,0,1,0,0);
INSERT INTO tallies VALUES (8,'"flow.dag+6"',0,0,0,1,0,0,0,0);
CREATE TABLE dependents (
        prerequisite INTEGER NOT NULL,
        cluster INTEGER NOT NULL,
        PRIMARY KEY (prerequisite, cluster)
    ) STRICT, WITHOUT ROWID;
INSERT INTO dependents VALUES (-2,4);
CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        time REAL NOT NULL,
        job INTEGER NOT NULL,
        type TEXT NOT NULL,
        attrs TEXT NOT NULL
    , owner TEXT, uid INTEGER, source TEXT, file TEXT, stored INTEGER) STRICT;
INSERT INTO events VALUES (1,1798607095.7895663,4294967296,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (2,1798607095.7895663,4294967297,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (3,1798607095.9212892,4294967296,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (4,1798607095.9256437,4294967297,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (5,1798607095.9262924,4294967296,'terminate','{"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TerminatedNormally":true,"ReturnValue":0,"TotalRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RequestCpus":1,"Cpus":1}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (6,1798607095.9270117,4294967297,'terminate','{"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TerminatedNormally":true,"ReturnValue":1,"TotalRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RequestCpus":1,"Cpus":1}','"nobody"',NULL,NULL,NULL,1798607095);
INSERT INTO events VALUES (7,1798607095.0,4294967296,'submit','{"EventTypeNumber":0,"MyType":"SubmitEvent","EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":0,"Subproc":0,"SubmitHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (8,1798607095.0,4294967297,'submit','{"EventTypeNumber":0,"MyType":"SubmitEvent","EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":1,"Subproc":0,"SubmitHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (9,1798607095.0,4294967296,'execute','{"EventTypeNumber":1,"MyType":"ExecuteEvent","EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":0,"Subproc":0,"ExecuteHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (10,1798607095.0,4294967297,'execute','{"EventTypeNumber":1,"MyType":"ExecuteEvent","EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":1,"Subproc":0,"ExecuteHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (11,1798607095.0,4294967296,'terminate','{"EventTypeNumber":5,"MyType":"JobTerminatedEvent","TerminatedNormally":true,"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RunLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TotalRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TotalLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","SentBytes":0.0,"ReceivedBytes":0.0,"TotalSentBytes":0.0,"TotalReceivedBytes":0.0,"EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":0,"Subproc":0,"ReturnValue":0,"RequestCpus":1,"Cpus":1}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (12,1798607095.0,4294967297,'terminate','{"EventTypeNumber":5,"MyType":"JobTerminatedEvent","TerminatedNormally":true,"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RunLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TotalRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TotalLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","SentBytes":0.0,"ReceivedBytes":0.0,"TotalSentBytes":0.0,"TotalReceivedBytes":0.0,"EventTime":"2026-12-30T05:04:55","Cluster":1,"Proc":1,"Subproc":0,"ReturnValue":1,"RequestCpus":1,"Cpus":1}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (13,1798607096.7779908,8589934592,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607096);
INSERT INTO events VALUES (14,1798607096.0,8589934592,'submit','{"EventTypeNumber":0,"MyType":"SubmitEvent","EventTime":"2026-12-30T05:04:56","Cluster":2,"Proc":0,"Subproc":0,"SubmitHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (15,1798607096.7893054,8589934592,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607096);
INSERT INTO events VALUES (16,1798607096.0,8589934592,'execute','{"EventTypeNumber":1,"MyType":"ExecuteEvent","EventTime":"2026-12-30T05:04:56","Cluster":2,"Proc":0,"Subproc":0,"ExecuteHost":"example-host"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (17,1798607096.932786,8589934592,'checkpoint','{"Generation":1}','"nobody"',NULL,NULL,NULL,1798607096);
INSERT INTO events VALUES (18,1798607096.0,8589934592,'checkpoint','{"EventTypeNumber":3,"MyType":"CheckpointedEvent","RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RunLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","SentBytes":0.0,"EventTime":"2026-12-30T05:04:56","Cluster":2,"Proc":0,"Subproc":0}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607096);
INSERT INTO events VALUES (19,1798607096.9977014,12884901888,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607096);
INSERT INTO events VALUES (20,1798607096.9967825,8589934592,'checkpoint','{"Generation":2}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (21,1798607097.0090408,12884901888,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (22,1798607096.0,8589934592,'checkpoint','{"EventTypeNumber":3,"MyType":"CheckpointedEvent","RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RunLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","SentBytes":0.0,"EventTime":"2026-12-30T05:04:56","Cluster":2,"Proc":0,"Subproc":0}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607097);
INSERT INTO events VALUES (23,1798607097.1296105,12884901888,'checkpoint','{"Generation":1}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (24,1798607097.1767993,12884901888,'checkpoint','{"Generation":2}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (25,1798607097.30897,8589934592,'evict','{"Reason":"via jobyard hold (by user nobody)","Checkpointed":false,"TerminatedAndRequeued":false}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (26,1798607097.30897,8589934592,'hold','{"HoldReason":"via jobyard hold (by user nobody)","HoldReasonCode":1,"HoldReasonSubCode":0}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (27,1798607097.30897,12884901888,'evict','{"Reason":"via jobyard hold (by user nobody)","Checkpointed":false,"TerminatedAndRequeued":false}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (28,1798607097.30897,12884901888,'hold','{"HoldReason":"via jobyard hold (by user nobody)","HoldReasonCode":1,"HoldReasonSubCode":0}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (29,1798607097.0,8589934592,'evict','{"EventTypeNumber":4,"MyType":"JobEvictedEvent","Checkpointed":false,"TerminatedAndRequeued":false,"TerminatedNormally":false,"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","RunLocalUsage":"Usr 0 00:00:00, Sys 0 00:00:00","SentBytes":0.0,"ReceivedBytes":0.0,"EventTime":"2026-12-30T05:04:57","Cluster":2,"Proc":0,"Subproc":0,"Reason":"via jobyard hold (by user nobody)"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607097);
INSERT INTO events VALUES (30,1798607097.0,8589934592,'hold','{"EventTypeNumber":12,"MyType":"JobHeldEvent","HoldReasonCode":1,"HoldReasonSubCode":0,"EventTime":"2026-12-30T05:04:57","Cluster":2,"Proc":0,"Subproc":0,"HoldReason":"via jobyard hold (by user nobody)"}','"nobody"',NULL,'logs','"@ROOT@/work/user.log"',1798607097);
INSERT INTO events VALUES (31,1798607097.4409347,17179869184,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (32,1798607097.4984024,21474836480,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (33,1798607097.512603,21474836480,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (34,1798607097.6891615,25769803776,'submit','{"SubmitHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (35,1798607097.6891615,25769803776,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (36,1798607097.8391125,30064771072,'submit','{"SubmitHost":"example-host","LogNotes":"DAG Node: A"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (37,1798607097.8459437,30064771072,'execute','{"ExecuteHost":"example-host"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (38,1798607097.8489373,30064771072,'terminate','{"RunRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00","TerminatedNormally":true,"ReturnValue":0,"TotalRemoteUsage":"Usr 0 00:00:00, Sys 0 00:00:00"}','"nobody"',NULL,NULL,NULL,1798607097);
INSERT INTO events VALUES (39,1798607097.8576174,34359738368,'submit','{"SubmitHost":"example-host","LogNotes":"DAG Node: B"}','"nobody"',NULL,NULL,NULL,1798607097);
CREATE TABLE log_backlog (seq INTEGER PRIMARY KEY, path TEXT NOT NULL, uid INTEGER, form TEXT) STRICT;
CREATE TABLE requests (token TEXT NOT NULL UNIQUE, time REAL NOT NULL, reply TEXT NOT NULL) STRICT;
INSERT INTO requests VALUES ('/v1/submissions 5eddbd3da85ab3b3f64f278dca749954',1798607095.7895663,'{"clusters":[{"id":1,"count":2}],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/submissions 9b3ec66d7016dc530cff209f7b38afce',1798607096.7779908,'{"clusters":[{"id":2,"count":1}],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/submissions 37bab7639768e754da125ffcc342a161',1798607096.9977014,'{"clusters":[{"id":3,"count":1}],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/actions/hold 3b792d3c1dccfbfb1ed6b192fa5cb184',1798607097.30897,'{"changed":2,"unaffected":[],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/submissions 632559775358a95824f513aba572d2c5',1798607097.4409347,'{"clusters":[{"id":4,"count":1}],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/submissions 88b7fa74ce761e4b011ff3bf3025f65b',1798607097.4984024,'{"clusters":[{"id":5,"count":1}],"warnings":[]}');
INSERT INTO requests VALUES ('/v1/workflows 1dbfe5a607aba36f4a25caf435256de7',1798607097.6891615,'{"id":6,"is_new":true,"warnings":[]}');
CREATE TABLE mail_backlog (seq INTEGER PRIMARY KEY, address TEXT NOT NULL, uid INTEGER) STRICT;
CREATE TABLE consumers (
        uid INTEGER NOT NULL,
        name TEXT NOT NULL,
        seq INTEGER NOT NULL,
        updated REAL NOT NULL,
        PRIMARY KEY (uid, name)
    ) STRICT, WITHOUT ROWID;
INSERT INTO consumers VALUES (-1,'portal',6,1798607096.2257705);
CREATE TABLE sources (
        name TEXT PRIMARY KEY,
        first_seq INTEGER NOT NULL,
        description TEXT NOT NULL
    ) STRICT, WITHOUT ROWID;
INSERT INTO sources VALUES ('logs',7,'{"token":"b50f52d95d8fc63c","patterns":["@ROOT@/work/user.log"],"owner":"nobody","uid":null,"is_trusted":true,"schedd":null}');
INSERT INTO sources VALUES ('pool',13,'{"token":"32b3d7b457d35321","patterns":[],"owner":"nobody","uid":null,"is_trusted":true,"schedd":["@ROOT@/work/schedd",null,{"PATH":"/usr/bin:/bin"}]}');
CREATE TABLE markers (
        source TEXT NOT NULL,
        file TEXT NOT NULL,
        marker TEXT NOT NULL,
        PRIMARY KEY (source, file)
    ) STRICT, WITHOUT ROWID;
INSERT INTO markers VALUES ('logs','"begun"','{"version":1}');
INSERT INTO markers VALUES ('logs','"log:1"','{"version":1,"number":1,"series":"@ROOT@/work/user.log","path":"@ROOT@/work/user.log","rank":3,"inode":2384378,"uid":65534,"position":[2409,80,3728604584,2116984923],"modified":1798607097322523240,"is_rotated":false,"is_finished":false,"is_tainted":false,"gone_since":0}');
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
INSERT INTO workflows VALUES (6,1,NULL,1,NULL,'ced7ee9e7b44de03601080ce05e98e851009d9810bcedcf4814f8de4bf0ee302','{"stages":[1,0,0,0,0,0,1,0,0,0,1,0,0],"jobs":[0,0,1],"looks":[0,0,1],"stopped_as":null,"abort_code":null,"culprit":null,"final_is_due":true,"exit_code":null,"is_reported":false,"pictures":0,"version":5,"due":null,"deferred_until":null,"lacks_room":false,"resting_until":0.0,"resubmitted":0.0,"is_damaged":false,"warnings":[]}','{"path":"flow.dag","digest":"768d16942c05571a63909594c272e3cc338808964cfbfc5a090ceb03942e79e4","nodes":3,"joins":2,"descriptions":0,"final":null,"status_file":null,"dot_file":null}','{"cwd":"@ROOT@/work","environ":{"PATH":"/usr/bin:/bin","JOBYARD_HOME":"@ROOT@/yard"},"umask":18,"assignments":[],"always_run_post":false,"batch_name":null,"engine":{},"lineage":[]}');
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
INSERT INTO nodes VALUES (25769803776,6,10,3,0,0,NULL,NULL,7,'{"job":7,"returned":0}','{"name":"A","source":"flow.dag","line":1,"file":"node.sub"}','[]','[0]');
INSERT INTO nodes VALUES (25769803777,6,6,3,0,0,NULL,NULL,8,'{"job":8,"live":[0,0,1]}','{"name":"B","source":"flow.dag","line":2,"file":"node.sub","vars":[["wait","true",false]]}','[0]','[1]');
INSERT INTO nodes VALUES (25769803778,6,0,3,1,0,NULL,NULL,NULL,'{}','{"name":"C","source":"flow.dag","line":3,"file":"node.sub"}','[1]','[]');
CREATE TABLE joins (
        key INTEGER PRIMARY KEY,
        waiting INTEGER NOT NULL,
        parents TEXT NOT NULL,
        children TEXT NOT NULL
    ) STRICT;
INSERT INTO joins VALUES (25769803776,0,'[0]','[1]');
INSERT INTO joins VALUES (25769803777,1,'[1]','[2]');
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
INSERT INTO periods VALUES ('completed/14',109778,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
INSERT INTO periods VALUES ('completed/4',112412943,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
INSERT INTO periods VALUES ('entered/14',109778,0,0,4294967296,34359738368,NULL,NULL);
INSERT INTO periods VALUES ('entered/14',109778,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
INSERT INTO periods VALUES ('entered/4',112412943,0,0,4294967296,34359738368,NULL,NULL);
INSERT INTO periods VALUES ('entered/4',112412943,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
INSERT INTO periods VALUES ('submitted/14',109778,0,0,4294967296,34359738368,NULL,NULL);
INSERT INTO periods VALUES ('submitted/14',109778,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
INSERT INTO periods VALUES ('submitted/4',112412943,0,0,4294967296,34359738368,NULL,NULL);
INSERT INTO periods VALUES ('submitted/4',112412943,1,0,4294967296,30064771072,1798607095.9262924,1798607097.8489373);
CREATE TABLE submissions (
        id INTEGER PRIMARY KEY,
        owner TEXT NOT NULL,
        uid INTEGER,
        batch TEXT,
        latest INTEGER NOT NULL,
        parts INTEGER NOT NULL DEFAULT 0,
        idle INTEGER NOT NULL DEFAULT 0, running INTEGER NOT NULL DEFAULT 0, suspended INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, removing INTEGER NOT NULL DEFAULT 0, succeeded INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, removed INTEGER NOT NULL DEFAULT 0
    ) STRICT;
INSERT INTO submissions VALUES (4294967296,'"nobody"',NULL,'"sweep"',1,1,0,0,0,0,0,1,1,0);
INSERT INTO submissions VALUES (8589934592,'"nobody"',NULL,NULL,2,1,0,0,0,1,0,0,0,0);
INSERT INTO submissions VALUES (12884901888,'"nobody"',NULL,NULL,3,1,0,0,0,1,0,0,0,0);
INSERT INTO submissions VALUES (17179869184,'"nobody"',NULL,NULL,4,1,1,0,0,0,0,0,0,0);
INSERT INTO submissions VALUES (21474836480,'"nobody"',NULL,NULL,5,1,0,1,0,0,0,0,0,0);
INSERT INTO submissions VALUES (25769803776,'"nobody"',NULL,NULL,8,3,0,1,0,1,0,1,0,0);
CREATE TABLE submission_parts (
        cluster INTEGER NOT NULL,
        batch TEXT NOT NULL,
        submission INTEGER NOT NULL,
        PRIMARY KEY (cluster, batch)
    ) STRICT, WITHOUT ROWID;
INSERT INTO submission_parts VALUES (1,'"sweep"',4294967296);
INSERT INTO submission_parts VALUES (2,'""',8589934592);
INSERT INTO submission_parts VALUES (3,'""',12884901888);
INSERT INTO submission_parts VALUES (4,'""',17179869184);
INSERT INTO submission_parts VALUES (5,'""',21474836480);
INSERT INTO submission_parts VALUES (6,'"flow.dag+6"',25769803776);
INSERT INTO submission_parts VALUES (7,'"flow.dag+6"',25769803776);
INSERT INTO submission_parts VALUES (8,'"flow.dag+6"',25769803776);
CREATE TABLE submitters (owner TEXT PRIMARY KEY, uid INTEGER, idle INTEGER NOT NULL DEFAULT 0, running INTEGER NOT NULL DEFAULT 0, suspended INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0, removing INTEGER NOT NULL DEFAULT 0, succeeded INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, removed INTEGER NOT NULL DEFAULT 0) STRICT, WITHOUT ROWID;
INSERT INTO submitters VALUES ('"nobody"',NULL,1,2,0,3,0,2,1,0);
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
INSERT INTO usage VALUES (499613,'"nobody"','"flow.dag+6"',NULL,1.0,0.0,0.0,1.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
INSERT INTO usage VALUES (499613,'"nobody"','"sweep"',NULL,1.0,1.0,0.0,2.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0);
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
INSERT INTO timeline VALUES (10,1798607090,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,3.0,1.0);
INSERT INTO timeline VALUES (3600,1798606800,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,3.0,1.0);
CREATE TABLE dropped (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, time REAL NOT NULL) STRICT;
CREATE TABLE dropping (cluster INTEGER PRIMARY KEY) STRICT;
CREATE TABLE output_backlog (first INTEGER PRIMARY KEY, last INTEGER NOT NULL, uid INTEGER)
        STRICT, WITHOUT ROWID;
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
