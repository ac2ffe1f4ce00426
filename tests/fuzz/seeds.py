"""Where each target starts: inputs cut from the recordings, and a dictionary of its language's words."""

import json
import re
from itertools import pairwise

from fuzz.targets import DATA, NEXT_FILE

from jobyard.classad import parse_ad
from jobyard.classad.functions import FUNCTIONS
from jobyard.classad.scopes import SCOPE_NAMES
from jobyard.logs.parse import Logged, parse
from jobyard.logs.render import render
from jobyard.model import attributes
from jobyard.model.events import TYPE_NUMBERS, Event
from jobyard.submit.commands import COMMANDS
from jobyard.submit.dag.keywords import KNOWN


def _each(text):
    return text.split()


_ATTRIBUTES = sorted(attributes.KNOWN)
_EDGES = [
    *_each("0 -1 255 2147483647 2147483648 9223372036854775807 -9223372036854775808 99999999999999999999"),
    *_each("1e308 1e999 -0.0 0x1.8 NaN \\0 \\377 \\ud800 \\\\"),
    *(
        "\0",
        "\r",
        "\n",
        "\udcff",
        "\ufeff",
        "\u00b2",
        "\u0130",
        "\u2028",
        "\u0663",
        "\xa0",
        "\x1b",
        "9" * 400,
    ),
]
_CLASSAD = [
    *(f"{name}(" for name in FUNCTIONS),
    *SCOPE_NAMES,
    *_each(
        "=?= =!= is isnt >>> << && || ?: undefined error true time() CurrentTime {} [a=1] /* */ ifThenElse("
    ),
    *_each('real("INF") real("NaN") absTime("2020-01-02T03:04:05Z") relTime("1+02:03:04") "%Y" "(a*)*\\\\1"'),
]
_SUBMIT = [
    *(f"\n+{name} = " for name in _ATTRIBUTES),
    *(f"\n{name} = " for name in COMMANDS),
    *_each("$( $$( $(Process) $(Cluster) $(Item) $(DOLLAR) $ENV(ODD) $INT( $REAL( $STRING( $EVAL( $SUBSTR("),
    *_each("$CHOICE( $RANDOM_CHOICE( $RANDOM_INTEGER( $BASENAME( $DIRNAME( $Fpdnxq( ,%5d ,%.3f ,%s [1:3:2]"),
    *("\nqueue ", " in (", " from ", " matching ", "table(sep=", "header=none", "other", "\n+A = ", "\nMY."),
    *("\nif ", "\nelif ", "\nelse\n", "\nendif\n", "defined ", "version >= ", "\ninclude : other\n", "@=end"),
    *("\n@end\n", "\nerror : ", "file:///", "docker://", "GB", "\\\n", 'real("INF")', NEXT_FILE.decode()),
]
_DAG = [
    *(f"\n{keyword} " for keyword in sorted(KNOWN)),
    *(f" {word} " for word in _each("CHILD ALL_NODES DIR NOOP DONE EXTERNAL PRE POST DEFER DEBUG ALL other")),
    *(" UNLESS-EXIT ", " RETURN ", " APPEND ", " INCLUDE ", " {\n", "\n}\n", "@=end", "\n@end\n", "\\\n"),
    *("node.sub", 'v="$(v)"', "$RETURN", NEXT_FILE.decode()),
]
_VALUES = [
    '"\\"',
    "[ a = 1; b = { 2 } ]",
    "[ expr = 1 ]",
    "undefined",
    "1e-5",
    'absTime("2020-01-02")',
    " = ",
]
_WORDS = {
    "expression": _CLASSAD,
    "ad": [*_CLASSAD, '{"expr": "', "null", "Infinity"],
    "submit": _SUBMIT,
    "dag": _DAG,
    "text-log": [*_VALUES, "\n...\n", "\n\t", "02/29 23:59:59", "9998-12-31", "1970-01-01", "+23:59"],
    "xml-log": _each("<c> </c> <l> </l> <e> </e> <at> </at> <rt> </rt> <r> </r> <un/> <er/> &amp; inf"),
    "json-log": ['"\\/Expr(', ')\\/"', '{"expr": 1}', "null", "Infinity", "[]", "{}", "\n}\n"],
    "queue-log": [*_VALUES, *(f"\n{number} " for number in range(101, 108)), "1.0 ", "01.-1 ", "ClaimId "]
    + [f"\n103 1.0 {name} " for name in _ATTRIBUTES],
    "history": [*_VALUES, "\n*** ", "\nClaimId = ", ">#1#2#", *(f"\n{name} = " for name in _ATTRIBUTES)],
}
_DAGS = [
    b"JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b" + NEXT_FILE + b"DONE a\nRETRY b 2\n",
    b'JOB a {\nshell = echo $(v)\n}\nVARS a APPEND v="1"\nSCRIPT DEFER 1 2 POST a job.sh $RETURN\n',
    b"FINAL a node.sub DIR .\nNODE_STATUS_FILE status 5 ALWAYS-UPDATE\nDOT picture UPDATE INCLUDE other\n",
    b'SPLICE s other\nJOB a node.sub\nPARENT a CHILD s\nVARS s+b v="1"' + NEXT_FILE + b"JOB b node.sub\n",
    b"JOB a node.sub\nINCLUDE other\nCATEGORY a c\nMAXJOBS c 1" + NEXT_FILE + b"ABORT-DAG-ON a 1 RETURN 2\n",
    b"JOB a node.sub\nSUBDAG EXTERNAL b other\nPRE_SKIP a 1" + NEXT_FILE + b"DONE a\nRETRY b 2\n",
]
_QUEUE_LOG_START = b"107 1 CreationTimestamp 1\n101 01.-1 Job Machine\n101 1.0 Job Machine\n"


def words(target):
    return [word.encode("utf-8", "surrogateescape") for word in (*_WORDS[target], *_EDGES)]


def _expressions():
    lines = (DATA / "classad/expressions.jsonl").read_text().splitlines()
    return [json.loads(line)["expr"].encode("utf-8", "surrogateescape") for line in lines]


def _ads():
    context = json.loads((DATA / "classad/context.json").read_text())
    bracketed = [context["MY"], context["TARGET"]]
    as_json = [json.dumps(parse_ad(text).layers[0]) for text in bracketed]
    lines = [b"Name = 2\nB = %s\nA = B" % text for text in _expressions()[::8]]
    return [text.encode() for text in (*bracketed, *as_json)] + lines


def _submit_files():
    return [path.read_bytes() for path in sorted((DATA / "submit").glob("*.sub"))]


def _dags():
    paragraphs = (DATA / "dag/flow.dag").read_bytes().split(b"\n\n")
    return [*paragraphs, *(path.read_bytes() for path in sorted((DATA / "dag").rglob("*.dag"))), *_DAGS]


def _events(form, *names):
    """One recorded event of each type and length in lines, and one as we write it of every type."""
    found = {}
    for name in names:
        data, start = (DATA / "logs" / name).read_bytes(), 0
        for item in parse(data, 0, 2e9)[0]:
            text, start = data[start : item.end], item.end
            found.setdefault((name, isinstance(item, Logged) and item.type, text.count(b"\n")), text)
    return [*found.values(), *(render(7, 0, Event(kind, 1e9, {}), form) for kind in TYPE_NUMBERS)]


def _queue_logs():
    transactions = (DATA / "schedd/before/job_queue.log").read_bytes().split(b"105 \n")
    return [_QUEUE_LOG_START + b"105 \n" + _abridged(text, 12) for text in transactions]


def _histories():
    records = re.findall(rb"(?s).*?\n\*\*\*[^\n]*\n", (DATA / "schedd/history/history").read_bytes())
    thinned = [b"".join(record.splitlines(keepends=True)[::-9][::-1]) for record in records]
    return [records[0], *(first + second for first, second in pairwise(thinned))]


def _abridged(text, most):
    lines = text.splitlines(keepends=True)
    return b"".join(lines if len(lines) <= 2 * most else lines[:most] + lines[-most:])


_SEEDS = {
    "expression": _expressions,
    "ad": _ads,
    "submit": _submit_files,
    "dag": _dags,
    "text-log": lambda: _events("text", "default.log", "legacy.log", "iso-utc.log", "diamond.dag.nodes.log"),
    "xml-log": lambda: _events("xml", "xml.log"),
    "json-log": lambda: _events("json", "json.log"),
    "queue-log": _queue_logs,
    "history": _histories,
}


def inputs(target):
    return _SEEDS[target]()
