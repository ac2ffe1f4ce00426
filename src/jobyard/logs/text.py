"""The text form of `render`, for the manager's user logs."""

from functools import partial

from .render import ENDINGS
from .render import render as _render

END_OF_EVENT = ENDINGS["text"]
render = partial(_render, form="text")
