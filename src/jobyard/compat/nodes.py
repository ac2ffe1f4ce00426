"""`condor_q -dag -nobatch`, which lists each workflow's nodes under it."""

from __future__ import annotations

from .tables import Column

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jobyard.client.results import Ad

_DEPTH = "depth in the tree"  # no attribute can have this name


def in_tree_order(ads: list[Ad]) -> list[Ad]:
    paths: dict[int, tuple[int, ...]] = {}
    # A workflow's id is lower than those of its nodes.
    for ad in sorted(ads, key=lambda ad: ad["ClusterId"]):
        workflow = ad.get("DAGMemberOf")
        above = paths.get(workflow, (workflow,)) if isinstance(workflow, int) else ()
        paths[ad["ClusterId"]] = (*above, ad["ClusterId"])
    in_order = sorted(ads, key=lambda ad: paths[ad["ClusterId"]])
    return [ad | {_DEPTH: len(paths[ad["ClusterId"]]) - 1} for ad in in_order]


def _name(ad: Ad) -> str:
    if not ad[_DEPTH]:
        return str(ad["Owner"]).replace(" ", "_")
    name = f"{ad.get('DAGScriptNode')}:{ad['DAGScript']}" if "DAGScript" in ad else ad.get("DAGNodeName", "")
    return " " * int(ad[_DEPTH]) + f"|-{name}".replace(" ", "_")


NAME_COLUMN = Column("OWNER/NODENAME", -17, _name, "DAGMemberOf DAGNodeName DAGScript DAGScriptNode")
