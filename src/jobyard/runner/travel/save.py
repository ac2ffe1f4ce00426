"""`jobyard checkpoint save`, which is all of that command that a node has."""

from __future__ import annotations

import sys

from ..checkpoint.asking import NotCheckpointingError, ask_for_checkpoint


def main() -> None:
    if sys.argv[3:] != ["checkpoint", "save"]:
        print("jobyard: on this node there is only `jobyard checkpoint save`", file=sys.stderr)
        sys.exit(2)
    try:
        ask_for_checkpoint()
    except NotCheckpointingError:
        print("jobyard: this job takes no checkpoints", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"jobyard: no checkpoint was taken: {error.strerror}", file=sys.stderr)
        sys.exit(3)
