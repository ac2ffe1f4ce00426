"""Every submit command: its spellings, its value, its attribute, and whether it has an effect here.

To honour a command, take away its `ignored` reason. Most that have one are passed on to HTCondor.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jobyard.model import checkpoint_values
from jobyard.submit import values
from jobyard.submit.expressions import to_value as expression
from jobyard.submit.messages import closest
from jobyard.submit.values import amount, condition, count, flag, integer, one_of, seconds, unquoted


class Command(NamedTuple):
    name: str
    attribute: str | None = None
    """HTCondor also takes the attribute's name as a spelling of the command."""
    convert: Callable[[str], Any] = str
    also: tuple[str, ...] = ()
    """Other spellings."""
    ignored: str | None = None
    """Why it has no effect here, which makes it a warning. None for a command that is honoured."""
    harmless: tuple[Any, ...] = (False,)
    """Values that ask for what happens anyway, and so draw no warning."""


def _ruled(name: str, convert: Callable[[str], Any] = str, *also: str, ignored: str | None = None) -> Command:
    """A command whose attributes are made in `rules`, because other commands or the disk have a say."""
    return Command(name, None, convert, also, ignored)


UNIVERSES = {"vanilla": 5, "container": 5, "docker": 5, "local": 12, "scheduler": 7}
REFUSED_UNIVERSES = {
    "parallel": "it starts one job on several machines, and a yard gives each job one",
    "mpi": "it starts one job on several machines, and a yard gives each job one",
    "grid": "it hands jobs to the system in grid_resource, and a yard chooses that with --engine",
    "standard": "HTCondor itself has dropped it, along with the programs relinked for it",
    "java": "no Java machine is configured; make `java` the executable",
    "vm": "a yard starts no virtual machines",
}
_UNIVERSE_NUMBERS = {"1": "standard", "5": "vanilla", "7": "scheduler", "9": "grid", "10": "java"}
_UNIVERSE_NUMBERS |= {"11": "parallel", "12": "local", "13": "vm"}
_universe = one_of(
    {name: name for name in UNIVERSES},
    *((name, name) for name in REFUSED_UNIVERSES),
    *_UNIVERSE_NUMBERS.items(),
)
_should_transfer = one_of(
    {"YES": "YES", "NO": "NO", "IF_NEEDED": "IF_NEEDED"}, ("true", "YES"), ("false", "NO")
)
_when_to_transfer = one_of({w: w for w in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS")}, ("never", "NEVER"))
_notification = one_of({"never": 0, "always": 1, "complete": 2, "error": 3, "start": 4})
_setting, _number = values.checkpoint_setting, values.checkpoint_number

_ERASING = "at a restart, output and error are cut back to the job's checkpoint, or emptied if it has none"
_ACCOUNTING = "a yard keeps no accounts by group"
_CREDENTIALS = "no credentials are fetched or passed on; the job runs as you, with your files"
_ENCRYPTION = "files are copied as they are, and scratch directories are not encrypted"
_SCHEDULE = "a job starts as soon as there is room for it"
_MATCHING = "there is no pool of machines to be matched with"
_DOCKER = "containers run with the defaults of their runtime"
_DESTINATION = "outputs return to initialdir, or go where transfer_output_remaps says"
_SIGNALS = "kill_sig and job_max_vacate_time govern every stop"
_LIMITS = "the job inherits the yard's resource limits"
_LOG_NOTES = "the event log holds only the standard events and fields"
_NOOP = "the job runs all the same"
_ESTIMATE = "request_memory and request_disk say what a job needs"
_DAEMONS = "it steers HTCondor's own daemons"
_TRANSFER = "it tunes HTCondor's own file transfer"
_OTHER_UNIVERSE = "it belongs to a universe or platform that a yard does not have"

_TABLE = (
    # The program
    _ruled("universe", _universe, "JobUniverse"),
    _ruled("executable", str, "Cmd"),
    _ruled("shell"),
    _ruled("arguments", str, "Args"),
    _ruled("environment", str, "Env"),
    _ruled("getenv", str, "get_env"),
    _ruled("initialdir", str, "Iwd", "initial_dir", "job_iwd"),
    _ruled("input", str, "stdin"),
    _ruled("output", str, "stdout"),
    _ruled("error", str, "stderr"),
    _ruled("log", str, "UserLog"),
    Command("log_xml", "UserLogUseXML", flag),
    _ruled("log_format"),
    Command("batch_name", "JobBatchName", unquoted),
    Command("batch_id", "JobBatchId", unquoted),
    Command("batch_queue", "BatchQueue", unquoted),
    Command("batch_project", "BatchProject", unquoted),
    Command("batch_extra_submit_args", "BatchExtraSubmitArgs", unquoted),
    Command("description", "JobDescription"),
    Command("project_name", "ProjectName"),
    Command("priority", "JobPrio", integer, ("prio",)),
    _ruled("hold", flag),
    # Resources
    Command("request_cpus", "RequestCpus", amount),
    _ruled("request_memory", values.memory_sizes, "RequestMemory"),
    _ruled("request_disk", values.disk_sizes, "RequestDisk"),
    Command("request_gpus", "RequestGPUs", amount),
    _ruled("require_gpus", condition, "RequireGPUs"),
    _ruled("gpus_minimum_capability", amount, "GPUsMinCapability"),
    _ruled("gpus_maximum_capability", amount, "GPUsMaxCapability"),
    _ruled("gpus_minimum_memory", values.megabytes, "GPUsMinMemory"),
    _ruled("gpus_minimum_runtime", values.cuda_version, "GPUsMinRuntime"),
    Command("requirements", "Requirements", condition),
    Command("rank", "Rank", expression, ("preferences",)),
    Command("concurrency_limits", "ConcurrencyLimits", values.concurrency_limits),
    Command("max_idle", "JobMaterializeMaxIdle", values.positive, ("materialize_max_idle",)),
    Command("max_materialize", "JobMaterializeLimit", values.limit),
    # Policy
    _ruled("max_retries", count, "JobMaxRetries"),
    _ruled("retry_until", condition),
    Command("success_exit_code", "JobSuccessExitCode", integer),
    _ruled("on_exit_remove", condition, "OnExitRemove"),
    _ruled("on_exit_hold", condition, "OnExitHold"),
    Command("on_exit_hold_reason", "OnExitHoldReason", expression),
    Command("on_exit_hold_subcode", "OnExitHoldSubCode", expression),
    Command("periodic_hold", "PeriodicHold", condition),
    Command("periodic_hold_reason", "PeriodicHoldReason", expression),
    Command("periodic_hold_subcode", "PeriodicHoldSubCode", expression),
    Command("periodic_release", "PeriodicRelease", condition),
    Command("periodic_remove", "PeriodicRemove", condition),
    Command("periodic_vacate", "PeriodicVacate", condition),
    Command("allowed_execute_duration", "AllowedExecuteDuration", seconds),
    Command("allowed_job_duration", "AllowedJobDuration", seconds),
    _ruled("retry_request_memory", values.memory_sizes),
    _ruled("retry_request_memory_increase", values.megabytes),
    _ruled("retry_request_memory_max", values.megabytes),
    Command("leave_in_queue", "LeaveJobInQueue", condition),
    Command("kill_sig", "KillSig", values.signal_name),
    Command("job_max_vacate_time", "JobMaxVacateTime", seconds),
    # Transfer and containers
    _ruled("should_transfer_files", _should_transfer, "ShouldTransferFiles"),
    _ruled("when_to_transfer_output", _when_to_transfer, "WhenToTransferOutput"),
    _ruled("transfer_executable", flag, "TransferExecutable"),
    _ruled("transfer_input_files", values.file_list, "TransferInputFiles"),
    Command("transfer_output_files", "TransferOutput", values.file_list, ("TransferOutputFiles",)),
    _ruled("transfer_output_remaps", unquoted, "TransferOutputRemaps"),
    Command("preserve_relative_paths", "PreserveRelativePaths", flag),
    _ruled("transfer_input", flag, "TransferIn"),
    _ruled("transfer_output", flag, "TransferOut"),
    _ruled("transfer_error", flag, "TransferErr"),
    _ruled("stream_input", flag, "StreamIn"),
    _ruled("stream_output", flag, "StreamOut"),
    _ruled("stream_error", flag, "StreamErr"),
    _ruled("container_image", unquoted, "ContainerImage"),
    _ruled("docker_image", unquoted, "DockerImage"),
    Command("container_target_dir", "ContainerTargetDir", unquoted),
    Command("transfer_container", "TransferContainer", flag),
    # Checkpoints
    Command("checkpoint_exit_code", "SuccessCheckpointExitCode", _number(checkpoint_values.exit_code)),
    Command("transfer_checkpoint_files", "TransferCheckpoint", unquoted, ("checkpoint_files",)),
    Command("checkpoint_outputs", "CheckpointOutputs", unquoted),
    Command("checkpoint_every", "CheckpointEvery", _setting(checkpoint_values.interval)),
    Command("checkpoint_transparent", "CheckpointTransparent", flag),
    Command("checkpoint_signal", "CheckpointSig", _setting(checkpoint_values.signal_name)),
    Command("checkpoint_grace", "CheckpointGrace", _setting(checkpoint_values.seconds)),
    Command("checkpoint_keep", "CheckpointKeep", _number(checkpoint_values.keep)),
    _ruled("checkpoint_destination", unquoted, "CheckpointDestination"),
    Command("checkpoint_precious", "CheckpointPrecious", _setting(checkpoint_values.seconds)),
    Command("checkpoint_patience", "CheckpointPatience", _setting(checkpoint_values.seconds)),
    Command("checkpoint_max_restarts", "CheckpointMaxRestarts", _number(checkpoint_values.restarts)),
    Command("erase_output_and_error_on_restart", "EraseOutputAndErrorOnRestart", flag, (), _ERASING, (True,)),
    # Mail, accounts and credentials
    Command("notification", "JobNotification", _notification),
    Command("notify_user", "NotifyUser", unquoted),
    Command("email_attributes", "EmailAttributes", ignored="mail gives only the command and what befell it"),
    _ruled("accounting_group", str, "AccountingGroup", ignored=_ACCOUNTING),
    _ruled("accounting_group_user", str, "AcctGroupUser", ignored=_ACCOUNTING),
    Command("nice_user", "NiceUser", flag, ignored="a yard orders jobs by priority"),
    Command("x509userproxy", "x509userproxy", ignored=_CREDENTIALS),
    Command("use_x509userproxy", None, flag, ignored=_CREDENTIALS),
    Command("delegate_job_gsi_credentials_lifetime", ignored=_CREDENTIALS),
    Command("use_oauth_services", "OAuthServicesNeeded", str, ("UseOAuthServices",), _CREDENTIALS),
    Command("use_scitokens", None, str.lower, ("use_scitoken",), _CREDENTIALS, ("false",)),
    Command("scitokens_file", "ScitokensFile", ignored=_CREDENTIALS),
    Command("send_credential", "SendCredential", flag, ignored=_CREDENTIALS),
    Command("aws_access_key_id_file", "EC2AccessKeyId", ignored=_CREDENTIALS),
    Command("aws_secret_access_key_file", "EC2SecretAccessKey", ignored=_CREDENTIALS),
    Command("aws_region", "AWSRegion", ignored=_CREDENTIALS),
    Command("docker_send_credentials", "DockerSendCredentials", flag, ignored=_CREDENTIALS),
    Command("run_as_owner", "RunAsOwner", flag, ignored="a job always runs as its owner", harmless=(True,)),
    Command("primary_unix_group", "PrimaryUnixGroup", ignored="a job runs with its owner's groups"),
    # The rest of what HTCondor knows
    Command("dagman_log", "DAGManNodesLog", ignored="events go only to the file that `log` names"),
    Command("submit_event_notes", "SubmitEventNotes", ignored=_LOG_NOTES),
    Command("submit_event_user_notes", "SubmitEventUserNotes", ignored=_LOG_NOTES),
    Command("submit_event_notes_attrs", "SubmitEventNotesAttrs", ignored=_LOG_NOTES),
    Command("job_ad_information_attrs", "JobAdInformationAttrs", ignored=_LOG_NOTES),
    Command("ulog_execute_attrs", "UserLogExecuteEventAttrs", ignored=_LOG_NOTES),
    Command("machine_count", None, integer, ("node_count", "NodeCount"), "a job runs on one machine", (1,)),
    _ruled("retry_request_disk", values.disk_sizes, ignored="a job is not stopped for the disk that it uses"),
    Command("concurrency_limits_expr", "ConcurrencyLimitsExpr", expression, ignored=_MATCHING),
    Command("cuda_version", "CUDAVersion", ignored="gpus_minimum_runtime has replaced it"),
    Command("job_machine_attrs", "JobMachineAttrs", ignored=_MATCHING),
    Command("job_machine_attrs_history_length", "JobMachineAttrsHistoryLength", count, ignored=_MATCHING),
    Command("match_list_length", "LastMatchListLength", count, ignored=_MATCHING),
    Command("keep_claim_idle", "KeepClaimIdle", expression, ignored=_MATCHING),
    Command("job_lease_duration", "JobLeaseDuration", expression, ignored="jobs outlive the manager unaided"),
    Command("max_job_retirement_time", "MaxJobRetirementTime", expression, ignored="jobs are not preempted"),
    Command("remove_kill_sig", "RemoveKillSig", values.signal_name, ignored=_SIGNALS),
    Command("hold_kill_sig", "HoldKillSig", values.signal_name, ignored=_SIGNALS),
    Command("kill_sig_timeout", "KillSigTimeout", count, ignored=_SIGNALS, harmless=()),
    Command("want_graceful_removal", "WantGracefulRemoval", expression, (), _SIGNALS, (True,)),
    Command("deferral_time", "DeferralTime", expression, ignored=_SCHEDULE),
    Command("deferral_window", "DeferralWindow", expression, ("cron_window",), _SCHEDULE),
    Command("deferral_prep_time", "DeferralPrepTime", expression, ("cron_prep_time",), _SCHEDULE),
    Command("cron_minute", "CronMinute", ignored=_SCHEDULE),
    Command("cron_hour", "CronHour", ignored=_SCHEDULE),
    Command("cron_day_of_month", "CronDayOfMonth", ignored=_SCHEDULE),
    Command("cron_month", "CronMonth", ignored=_SCHEDULE),
    Command("cron_day_of_week", "CronDayOfWeek", ignored=_SCHEDULE),
    Command("next_job_start_delay", "NextJobStartDelay", expression, ignored=_SCHEDULE),
    Command("noop_job", "IsNoopJob", expression, ignored=_NOOP),
    Command("noop_job_exit_code", "NoopJobExitCode", expression, ignored=_NOOP),
    Command("noop_job_exit_signal", "NoopJobExitSignal", expression, ignored=_NOOP),
    Command("skip_if_dataflow", "SkipIfDataflow", flag, ignored=_NOOP),
    Command("core_size", "CoreSize", integer, ignored=_LIMITS, harmless=()),
    Command("stack_size", "StackSize", expression, ignored=_LIMITS),
    Command("image_size", "ImageSize", lambda text: values.size(text, values.KILOBYTE), ignored=_ESTIMATE),
    Command("disk_usage", "DiskUsage", lambda text: values.size(text, values.KILOBYTE), ignored=_ESTIMATE),
    Command("memory_usage", ignored=_ESTIMATE),
    Command("output_destination", "OutputDestination", ignored=_DESTINATION),
    Command("output_directory", "OutputDirectory", ignored=_DESTINATION),
    Command("remote_initialdir", "RemoteIwd", ignored="a job starts in initialdir or its scratch directory"),
    Command("max_transfer_input_mb", "MaxTransferInputMB", expression, ignored=_TRANSFER),
    Command("max_transfer_output_mb", "MaxTransferOutputMB", expression, ignored=_TRANSFER),
    Command("transfer_plugins", "TransferPlugins", ignored=_TRANSFER),
    Command("container_is_common", "ContainerIsCommon", flag, ignored=_TRANSFER),
    Command("transfer_common_input", "CommonInputFiles", ignored="only transfer_input_files are copied in"),
    Command("public_input_files", "PublicInputFiles", ignored="only transfer_input_files are copied in"),
    Command("encrypt_execute_directory", "EncryptExecuteDirectory", flag, ignored=_ENCRYPTION),
    Command("encrypt_input_files", "EncryptInputFiles", ignored=_ENCRYPTION),
    Command("encrypt_output_files", "EncryptOutputFiles", ignored=_ENCRYPTION),
    Command("dont_encrypt_input_files", "DontEncryptInputFiles", ignored=_ENCRYPTION),
    Command("dont_encrypt_output_files", "DontEncryptOutputFiles", ignored=_ENCRYPTION),
    Command("docker_network_type", "DockerNetworkType", ignored=_DOCKER),
    Command("docker_pull_policy", "DockerPullPolicy", ignored=_DOCKER),
    Command("docker_override_entrypoint", "DockerOverrideEntrypoint", flag, ignored=_DOCKER),
    Command("container_service_names", "ContainerServiceNames", ignored=_DOCKER),
    Command("mount_under_scratch", "MountUnderScratch", unquoted, ignored=_DOCKER),
    Command(
        "want_job_networking", "WantJobNetworking", flag, (), "a job can always use the network", (True,)
    ),
    Command("want_io_proxy", "WantIOProxy", flag, ignored=_DAEMONS),
    Command("manifest", "ManifestDesired", flag, ignored=_DAEMONS),
    Command("manifest_dir", "ManifestDir", ignored=_DAEMONS),
    Command("starter_debug", "JobStarterDebug", unquoted, ignored=_DAEMONS),
    Command("starter_log", "JobStarterLog", unquoted, ignored=_DAEMONS),
    Command("on_evict_checks", ignored=_DAEMONS),
    Command("jobset", "JobSetName", unquoted, ignored="batch_name groups jobs"),
    Command("copy_to_spool", None, flag, ignored="the executable is read when each job starts"),
    Command("skip_filechecks", None, flag, ignored="missing inputs and directories are only warnings anyway"),
    Command("grid_resource", ignored=_OTHER_UNIVERSE),
    Command("load_profile", "LoadProfile", flag, ignored=_OTHER_UNIVERSE),
    Command("jar_files", "JarFiles", ignored=_OTHER_UNIVERSE),
)

COMMANDS = {command.name: command for command in _TABLE}


def _spellings(command: Command) -> tuple[str, ...]:
    # `TransferOutput` would be too easily taken for transfer_output, and HTCondor does not accept it.
    attribute = [command.attribute] if command.attribute not in (None, "TransferOutput") else []
    return tuple(dict.fromkeys(str(name).lower() for name in (command.name, *command.also, *attribute)))


SPELLINGS = {command.name: _spellings(command) for command in _TABLE}
"""The keys that set each command. Where a file has several, the first wins."""
BY_SPELLING = {key: COMMANDS[name] for name, keys in SPELLINGS.items() for key in keys}

# Whole families of commands. Unlike those above, they give way to a macro of the same name.
_FAMILIES = (
    (
        r"(ec2|gce|azure|arc|nordugrid|cream|globus|cloud_label|vm|xen|java_vm|parallel_script)_.+",
        _OTHER_UNIVERSE,
    ),
    (r"batch_runtime|remote_(universe|grid_resource)", _OTHER_UNIVERSE),
    (r"(fetch|compress|append|local|buffer)_files|buffer_(block_)?size|file_remaps", _OTHER_UNIVERSE),
    (r".+_oauth_(permissions|resource|options).*|(s3|gs)_\w*access_key\w*", _CREDENTIALS),
    (r".+_container_port", _DOCKER),
    (r"tool_daemon_.+|suspend_job_at_exec|interactive_(executable|args)|transform_body_.+", _DAEMONS),
    (r"(arguments|environment)2|allow_(arguments|environment)_v1", "both syntaxes go in the plain command"),
)

# What people write for a command that is too unlike it to be found by spelling.
_MISNOMERS = {
    "out": "output",
    "err": "error",
    "in": "input",
    "exe": "executable",
    "exec": "executable",
    "command": "executable",
    "arg": "arguments",
    "logfile": "log",
    "log_file": "log",
    "cpus": "request_cpus",
    "gpus": "request_gpus",
    "memory": "request_memory",
    "disk": "request_disk",
    "request_mem": "request_memory",
    "request_ram": "request_memory",
    "request_cores": "request_cpus",
    "request_gpu_memory": "gpus_minimum_memory",
    "request_gpus_memory": "gpus_minimum_memory",
    "retries": "max_retries",
    "num_retries": "max_retries",
    "job_name": "batch_name",
    "email": "notify_user",
    "mail_user": "notify_user",
    "mail_type": "notification",
    "log_json": "log_format",
    "transparent": "checkpoint_transparent",
    "when_to_transfer_files": "when_to_transfer_output",
}


PASSED_ON = "HTCondorCommands"
"""The attribute with the lines that only HTCondor honours, for a job that is sent there."""

ACCOUNTING = ("accounting_group", "accounting_group_user")
# These are about what the yard does for a job on any engine: its log, its mail and its restarts.
_KEPT_BY_THE_YARD = (_ERASING, _LOG_NOTES, _OTHER_UNIVERSE)
_NOT_FOR_HTCONDOR = (
    *("email_attributes", "dagman_log", "machine_count", "retry_request_disk", "on_evict_checks"),
    *("skip_filechecks", "copy_to_spool"),
)


def is_for_htcondor(name: str) -> bool:
    """Whether a command that has no effect here has one when the engine is HTCondor."""
    if command := COMMANDS.get(name):
        return command.ignored not in (None, *_KEPT_BY_THE_YARD) and name not in _NOT_FOR_HTCONDOR
    return family_reason(name) in (_CREDENTIALS, _DOCKER)


def family_reason(key: str) -> str | None:
    return next((reason for pattern, reason in _FAMILIES if re.fullmatch(pattern, key[:100])), None)


def suggest_command(name: str) -> str | None:
    key = name.lower()
    if key in _MISNOMERS:
        return _MISNOMERS[key]
    guess = closest(key, BY_SPELLING)
    return BY_SPELLING[guess].name if guess else None
