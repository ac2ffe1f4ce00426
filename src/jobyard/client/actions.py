"""The part of `Client` that changes jobs."""

from __future__ import annotations

from .base import ClientBase, id_texts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .base import Id
    from .results import ActionResult


class ActionClient(ClientBase):
    """Each takes ids, a constraint, or `all`."""

    def hold(
        self, *ids: Id, where: str | None = None, all: bool = False, reason: str | None = None
    ) -> ActionResult:
        """Keeps jobs from running until they are released, and stops those that run."""
        return self._act("hold", ids, where, all, reason=reason)

    def release(
        self, *ids: Id, where: str | None = None, all: bool = False, reason: str | None = None
    ) -> ActionResult:
        """Lets held jobs run."""
        return self._act("release", ids, where, all, reason=reason)

    def rm(
        self, *ids: Id, where: str | None = None, all: bool = False, reason: str | None = None
    ) -> ActionResult:
        """Removes jobs and ends all their processes."""
        return self._act("rm", ids, where, all, reason=reason)

    def vacate(
        self, *ids: Id, where: str | None = None, all: bool = False, reason: str | None = None
    ) -> ActionResult:
        """Stops running jobs and queues them again."""
        return self._act("vacate", ids, where, all, reason=reason)

    def suspend(self, *ids: Id, where: str | None = None, all: bool = False) -> ActionResult:
        """Pauses running jobs. They keep their resources."""
        return self._act("suspend", ids, where, all)

    def resume(self, *ids: Id, where: str | None = None, all: bool = False) -> ActionResult:
        """Lets suspended jobs go on: `jobyard continue`."""
        return self._act("continue", ids, where, all)

    def retry(
        self, *ids: Id, where: str | None = None, all: bool = False, nodes: str | Sequence[str] = ()
    ) -> ActionResult:
        """Queues failed or removed jobs again, under the same ids. `all` takes only the failed ones.

        Of a workflow it runs the nodes that failed or never ran, or else `nodes` and their descendants.
        """
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        return self._act("retry", ids, where, all, **({"nodes": names} if names else {}))

    def request_checkpoint(self, *ids: Id, where: str | None = None, all: bool = False) -> ActionResult:
        """Asks running jobs for a checkpoint, and does not wait: a `checkpoint` event tells of each."""
        return self._act("checkpoint", ids, where, all)

    def edit(
        self, *ids: Id, values: Mapping[str, Any], where: str | None = None, all: bool = False
    ) -> ActionResult:
        """Sets attributes of unfinished jobs. An expression is {"expr": text}, and None removes one."""
        return self._act("edit", ids, where, all, values=dict(values))

    def _act(
        self, action: str, ids: Sequence[Id], where: str | None, everything: bool, **more: object
    ) -> ActionResult:
        body = {"ids": id_texts(ids), "where": where, "all": everything, **more}
        result: ActionResult = self._transport.post(f"/actions/{action}", body)
        self._warn_of(result["warnings"])
        return result
