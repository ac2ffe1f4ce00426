"""`jobyard completion`: small scripts that ask jobyard itself what may come next."""

from __future__ import annotations

import argparse
import contextlib

from jobyard.errors import JobyardError

from . import main
from .parsing import Command, Parser, client

# When nothing is offered, each falls back on file names.
_SCRIPTS = {
    "bash": """\
_jobyard() {
    if [[ ${COMP_WORDS[COMP_CWORD-1]} == -- ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
        return
    fi
    mapfile -t COMPREPLY < <(jobyard completion --of "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o bashdefault -o default -F _jobyard jobyard""",
    "zsh": """\
_jobyard() {
    local -a offers
    offers=(${(f)"$(jobyard completion --of "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#offers )); then compadd -- $offers; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _jobyard jobyard""",
    "fish": """\
function __jobyard_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l offers (jobyard completion --of $words[2..] "$current" 2>/dev/null)
    if set -q offers[1]; printf '%s\\n' $offers; else; __fish_complete_path "$current"; end
end
complete -c jobyard -f -a '(__jobyard_offers)'""",
}
_MOST_IDS = 200


def _offers(words: list[str]) -> list[str]:
    *before, current = words or [""]
    if not before or before == ["help"]:
        return list(main.COMMANDS)
    if before[0] not in main.COMMANDS or "--" in before:
        return []
    actions = main.load(before[0]).parser(before[0])._actions
    if current.startswith("-"):
        return [
            name for action in actions if action.help != argparse.SUPPRESS for name in action.option_strings
        ]
    wants_value = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    for action in wants_value or [action for action in actions if not action.option_strings]:
        if action.choices and (wants_value or set(before[1:]).isdisjoint(action.choices)):
            return list(action.choices)
        if str(action.metavar).startswith("ID"):
            return _job_ids(current)
    return []


def _job_ids(typed: str) -> list[str]:
    yard = client()
    with contextlib.suppress(JobyardError):
        if not yard.daemon_status()["running"]:  # pressing Tab must not start a manager
            return []
        cluster, dot, _ = typed.partition(".")
        if dot:
            return [
                f"{cluster}.{ad['ProcId']}" for ad in yard.jobs(cluster, attrs=["ProcId"], limit=_MOST_IDS)
            ]
        clusters = {
            cluster for batch in yard.summary(limit=_MOST_IDS)["batches"] for cluster in batch["clusters"]
        }
        clusters.update(ad["ClusterId"] for ad in yard.history(attrs=["ClusterId"], limit=_MOST_IDS))
        return [str(cluster) for cluster in sorted(clusters)]
    return []


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    return (
        argparse.Namespace(shell=None, words=words[1:]) if words[:1] == ["--of"] else parser.parse_args(words)
    )


def _complete(arguments: argparse.Namespace) -> int:
    if arguments.shell:
        print(_SCRIPTS[arguments.shell])
        return 0
    for offer in _offers(arguments.words):
        if offer.startswith("".join(arguments.words[-1:])):
            print(offer)
    return 0


COMMANDS = {
    "completion": Command(
        "bash|zsh|fish",
        "Prints a script that lets the shell complete commands, options and job ids.",
        [
            "echo 'eval \"$(jobyard completion bash)\"' >> ~/.bashrc",
            "echo 'eval \"$(jobyard completion zsh)\"' >> ~/.zshrc",
            "jobyard completion fish > ~/.config/fish/completions/jobyard.fish",
        ],
        lambda parser: parser.add_argument("shell", choices=list(_SCRIPTS), help="your shell"),
        _complete,
        _parse,
    )
}
