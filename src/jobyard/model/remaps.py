"""The text of `TransferOutputRemaps`: NAME = NEW_NAME pairs, with semicolons between."""

import re
from collections.abc import Callable

_REMAP = re.compile(r"((?>(?:\\.|[^;=])*))=?\s*+((?>(?:\\.|[^;])*))", re.DOTALL)
_ESCAPE = re.compile(r"\\([;=\\ ])")


def escaped(name: str) -> str:
    return re.sub(r"[;=\\]", r"\\\g<0>", name)


def remap_pairs(text: str) -> list[tuple[str, str]]:
    """Without their escapes. Raises ValueError, with the part that is no pair."""
    pairs = []
    for remap in _REMAP.finditer(text):
        name, target = (_ESCAPE.sub(r"\1", part.strip()) for part in remap.groups())
        if name and target:
            pairs.append((name, target))
        elif remap[0].strip():
            raise ValueError(remap[0].strip())
    return pairs


def with_targets(text: str, change: Callable[[str], str]) -> str:
    """The rest stays as written, which is how HTCondor stores it."""

    def replace(remap: re.Match[str]) -> str:
        target = remap[2].rstrip()
        return text[remap.start() : remap.start(2)] + (target and change(target)) + remap[2][len(target) :]

    return _REMAP.sub(replace, text)
