"""The flags that replace a listing's table with output for programs."""

from __future__ import annotations

import sys

from jobyard.errors import InputError

from . import adforms
from .fields import Fields
from .flags import Flag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from jobyard.client.results import Ad

    from .flags import Arguments

OUTPUT_FLAGS = [
    Flag("-af[:jlhVrTY,tng] EXPR...", "print these values; the letters are HTCondor's modifiers"),
    Flag("-auto[format][:jlhVrTY,tng] EXPR...", "the same", same_as="af"),
    Flag("-f[ormat] FORMAT EXPR", "print a value as printf does; may be repeated"),
    Flag("-l[ong][:json|xml]", "print whole ads"),
    Flag("-json", "print whole ads as a JSON array"),
    Flag("-jsonl", "print whole ads as JSON, one a line"),
    Flag("-xml", "print whole ads as XML"),
    Flag("-at[tributes] A,B", "keep only these in whole ads"),
]

_FORMS = ("long", "json", "jsonl", "xml")


class Output:
    def __init__(self, arguments: Arguments) -> None:
        field_flags = [given for given in arguments.given if given.name in ("af", "format")]
        self._fields = Fields(field_flags) if field_flags else None
        form = arguments.last(*_FORMS)
        self._form = form and (form.qualifier or form.name)
        self._kept = set(" ".join(arguments.values("attributes")).replace(",", " ").lower().split())
        if self._form not in (None, *_FORMS):
            raise InputError(f"-long has no form {self._form!r:.80}\n  they are {', '.join(_FORMS)}")
        if self._kept and not self._form:
            raise InputError(
                "-attributes needs -long, -json or -xml\n  -af prints chosen values by themselves"
            )
        self.is_table = not (self._fields or self._form)
        self.reads = self._kept | (self._fields.reads if self._fields else set()) or {"*"}

    def print(self, ads: Iterable[Ad], empty_json: str = "") -> None:
        sys.stdout.writelines(self._render(ads, empty_json))

    def _render(self, ads: Iterable[Ad], empty_json: str) -> Iterator[str]:
        if self._fields and not self._form:
            return self._fields.render(ads)
        if "*" not in self.reads:  # beside -long or -json, -af chooses the attributes
            ads = ({name: value for name, value in ad.items() if name.lower() in self.reads} for ad in ads)
        if self._form == "json":
            return adforms.json_array(ads, empty_json)
        if self._form == "jsonl":
            return (adforms.json_form(ad, None) + "\n" for ad in ads)
        if self._form == "xml":
            return adforms.xml_document(ads)
        return (adforms.long_form(ad) + "\n" for ad in ads)
