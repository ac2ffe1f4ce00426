"""Takes out the secrets that lie in files which must be packed: claim ids, passwords, tokens and keys."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..clean.table import GONE

_GONE = GONE.encode()
# Every pattern below needs one of these, so only the few lines that have one are examined.
_NEEDLES = [b"pass", b"pwd", b"secret", b"token", b"key", b"credential", b"authorization", b"bearer "]
_NEEDLES += [b"eyj", b"://", b"munge:", b"#", b"_condor_priv"]

# The name ends with the word: SEC_PASSWORD_FILE only says where a password is.
_NAME = (
    rb"(?:(?i:password|passwd|passphrase|_pwd|secret|token|credentials?|authorization|_condor_priv\w{0,80}"
    rb"|(?:api|access|private|secret|transfer|session|license)[_-]?key)|(?<![A-Za-z])(?:pass|PASS)|Pass)\d?"
)
_HARMLESS = rb"(?!(?i:true|false|yes|no|undefined|\(null\)|0x0|\d{1,3})[,;)]*(?:\s|$))"
_QUOTED = rb'(?:[^"\\\n]|\\.)+'

# What is kept is the first group, and the rest of the match is the secret.
_SECRETS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rb"(" + _NAME + rb'"?[ \t]*[=:][ \t]*(?:0x[0-9a-f]+ (?:<\S+> )?)?")' + _QUOTED,
        rb"(^103 \S+ \w*" + _NAME + rb' ")' + _QUOTED,
        rb"(" + _NAME + rb'"><s>)[^<\n]+',
        rb"(^[ \t#]*(?:export )?[\w.-]*"
        + _NAME
        + rb"[ \t]*=[ \t]*+)"
        + _HARMLESS
        + rb'(?!"|0x\w+ )(?:.*\\\n)*.+',
        rb"(" + _NAME + rb" ?= ?')[^'\n]+",
        rb"(" + _NAME + rb'=\\")[^"\n]+(?=\\")',
        rb"("
        + _NAME
        + rb"=|--[\w-]{0,40}"
        + _NAME
        + rb" (?!-))"
        + _HARMLESS
        + rb"""(?!0x\w+ |\\")[^\s"'<]+""",
        rb"(_(?i:key) ?= ?\"?)(?!/[\w.-]+/)[\w+/=.-]{16,}",
        rb"((?i:bearer|authorization: basic) )[\w.~+/=-]{8,}",
        rb"(://[^\s/:@\"']{0,200}:)[^\s/\"']+(?=@)",
        rb"()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        rb"(MUNGE:)[\w+/=]{16,}",
        rb"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[\w+/= ]|\\n)+",
    )
]
# HTCondor itself prints a claim id with dots in the place of its session's settings and key.
_CLAIM = re.compile(
    rb"(#\d+#)(?:\[[^\]\n]{0,2000}\])?[0-9a-fA-F]{16,}|(#)\[[^\]\n]{0,2000}\][0-9a-fA-F]{16,}"
)
_KEY_BLOCK = re.compile(rb"(?<=PRIVATE KEY-----\n)(?:[ \t]*[\w+/=]+\r?\n)+")


def without_secrets(text: bytes) -> bytes:
    """`text` is whole lines. Ads, JSON and settings stay well-formed."""
    if b"PRIVATE KEY-----\n" in text:
        text = _KEY_BLOCK.sub(_GONE + b"\n", text)
    parts, done = [], 0
    for start, end in sorted(set(_suspect_lines(text))):
        if start >= done:
            parts += [text[done:start], _redact(text[start:end])]
            done = end
    return b"".join([*parts, text[done:]])


def _suspect_lines(text: bytes) -> Iterator[tuple[int, int]]:
    lowered = text.lower() + b"\n"
    for needle in _NEEDLES:
        end = 0
        while (found := lowered.find(needle, end)) >= 0:
            end = lowered.index(b"\n", found)
            while lowered[end - 1 : end] == b"\\" and end < len(text):  # a setting that goes on
                end = lowered.index(b"\n", end + 1)
            yield lowered.rfind(b"\n", 0, found) + 1, end


def _redact(line: bytes) -> bytes:
    line = _CLAIM.sub(rb"\1\2...", line)
    for secret in _SECRETS:
        line = secret.sub(rb"\1" + _GONE, line)
    return line
