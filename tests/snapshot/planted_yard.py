"""A real yard with a job in every state, and names planted wherever a user can put one."""

import socket

from harness import until

NAMES = """
    ptarmigan wolverine narwhal axolotl quetzal okapi tuatara pangolin kakapo dugong echidna gharial hoopoe
    jerboa manatee numbat ocelot quokka saiga tarsier uakari vicuna wallaby xerus zorilla binturong caracal
    fennec margay serval bandicoot cassowary dikdik kinkajou lorikeet mongoose nightjar olingo potoroo
""".split()  # noqa: SIM905
SECRETS = ("hunter2-in-a-url", "T0KEN-of-the-hook", "misspelt-pw", "old-pw-in-a-comment", "AKIA-exported-key")
ODD_BATCHES = ("1", "sim+v2", "lab(2", "café", "state")

RUNNING, HELD, FAILED, WAITING, GATED, MISSING, REMOVED, SUBMITTED, WORKFLOW = range(1, 10)

_CONFIG = """
[engines.local.attributes]
HasPtarmigan = true
Rack = "wolverine-7"
[engines.narwhal]
kind = "slurm"
partition = "axolotl"
account = "quetzal"
setup = "module load okapi"
environment = {{ TUATARA_HOME = "/opt/tuatara" }}
[limits]
pangolin = 1
[locations]
"/data/kakapo" = "/mnt/dugong"
[sinks.echidna]
kind = "webhook"
url = "http://127.0.0.1:{port}/gharial/hunter2-in-a-url"
token = "T0KEN-of-the-hook"
pasword = "misspelt-pw"  # was old-pw-in-a-comment
"""
_SUBMIT_FILE = """
executable = /bin/sh
arguments = "-c 'exit $(code)' hoopoe"
batch_name = jerboa_$(code)
output = manatee.$(Process).out
log = numbat.log
environment = "OCELOT_DIR=quokka"
accounting_group = saiga
notify_user = tarsier@uakari.example
+VicunaSample = "wallaby"
+Plate = { "xerus", [ Zorilla = "binturong" ] }
requirements = HasPtarmigan && Rack != "caracal"
on_exit_hold = ExitCode == 2
on_exit_hold_reason = "ask fennec about it"
queue code in 0 2
"""
_DAG = """
SUBMIT-DESCRIPTION step {
  executable = /bin/sh
  arguments = "-c 'exit $(code)'"
}
JOB margay_first step
JOB serval_second step
JOB bandicoot_third step
VARS margay_first code="0" cassowary="dikdik"
VARS serval_second code="3"
SCRIPT PRE margay_first /bin/echo kinkajou
CATEGORY serval_second lorikeet
MAXJOBS lorikeet 1
PARENT margay_first CHILD serval_second
PARENT serval_second CHILD bandicoot_third
"""


def plant(yard, closed_socket):
    """Afterwards nothing changes. The sink is sent to `closed_socket`, which does not listen."""
    yard.configure(_CONFIG.format(port=closed_socket.getsockname()[1]))
    yard.work = yard.work / "mongoose"
    yard.work.mkdir()
    yard.env = {name: yard.env[name] for name in ("PATH", "JOBYARD_HOME")}
    yard.env |= {"AWS_SECRET_ACCESS_KEY": "AKIA-exported-key", "LAB": "nightjar"}
    client = yard.client

    def run(*command, **options):
        return client.run(command or ["true"], cwd=yard.work, env=yard.env, **options)

    run("sh", "-c", "echo olingo >&2; exec sleep 600", name="nightjar run")
    yard.reaches(RUNNING, 2)
    client.hold(run(cpus=2, name="olingo"), reason="potoroo said to wait")
    run("sh", "-c", "echo potoroo >&2; exit 7", count=2)
    run(cpus=2, name="potoroo")
    run(after=[HELD])
    run(output=f"{yard.work}/no ocelot/quokka.out")
    client.rm(run(hold=True), reason="fennec wanted it gone")
    assert yard.submit(_SUBMIT_FILE) == SUBMITTED
    (yard.work / "lorikeet.dag").write_text(_DAG)
    assert int(yard("submit", "lorikeet.dag").stdout) == WORKFLOW
    for name in ODD_BATCHES:
        run(name=name, hold=True)
    client.edit(HELD, values={"BinturongNote": "caracal", "JobPrio": 5})
    list(client.events(consumer="wallaby-portal"))
    until(lambda: client.wait(FAILED, MISSING, SUBMITTED, WORKFLOW))


def closed_socket():
    unheard = socket.socket()
    unheard.bind(("127.0.0.1", 0))
    return unheard
