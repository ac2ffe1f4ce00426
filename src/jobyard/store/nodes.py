"""One workflow's graph. What can touch many nodes is one statement, during which other threads run."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import apsw

from jobyard.model.dag import Description, Join, Node
from jobyard.model.ids import JobId, cluster_of, proc_of
from jobyard.model.workflow import Category, Stage, Step, Try

from .database import decoding, encode
from .part import Part

Table = Literal["nodes", "joins", "descriptions"]

_COLUMNS = "key, node, stage, waiting, category, category_limit, cluster, attempt"
_UNTRIED = vars(Try())
_INSERTED: dict[Table, str] = {
    "nodes": "?1 + (value ->> 0), ?1 >> 32, {}, NULL, {}".format(
        ", ".join(f"value ->> {column}" for column in range(1, 7)),
        ", ".join(f"value -> {column}" for column in range(7, 11)),
    ),
    "joins": "?1 + (value ->> 0), value ->> 1, value -> 2, value -> 3",
    "descriptions": "?1 + (value ->> 0), value -> 1",
}

# Odd numbers stand for joins and even ones for nodes, so that each join is passed through only once.
_DESCENDANTS = """
    WITH RECURSIVE reached (place) AS (
        SELECT 2 * value FROM json_each(?2)
        UNION SELECT 2 * value + 1 FROM reached CROSS JOIN nodes ON nodes.key = ?1 + place / 2
            CROSS JOIN json_each(below) WHERE place % 2 = 0 AND {}
        UNION SELECT 2 * value FROM reached CROSS JOIN joins ON joins.key = ?1 + place / 2
            CROSS JOIN json_each(children) WHERE place % 2 = 1)"""
_AMONG = "key IN (SELECT ?1 + value FROM json_each(?2))"


def try_as_json(attempt: Try) -> dict[str, Any]:
    return {name: value for name, value in vars(attempt).items() if value != _UNTRIED[name]}


def _step(row: tuple[Any, ...]) -> Step:
    key, node, stage, waiting, number, limit, cluster, attempt = row
    category = None if number is None else Category(number, limit)
    with decoding(f"the record of node {proc_of(key)} of workflow {cluster_of(key)}"):
        node, attempt = Node.from_json(json.loads(node)), Try(**json.loads(attempt))
        return Step(proc_of(key), node, Stage(stage), waiting, category, cluster, attempt)


def _listed(stages: Iterable[Stage]) -> str:
    return "(" + ", ".join(str(int(stage)) for stage in stages) + ")"


class Nodes(Part):
    def __init__(self, connection: apsw.Connection, workflow: int) -> None:
        super().__init__(connection)
        self._workflow = workflow
        self._first, self._last = JobId(workflow).keys

    def insert(self, table: Table, rows: str) -> None:
        """`rows` is a JSON array of the columns, with the index first, and no workflow or cluster."""
        sql = f"INSERT INTO {table} SELECT {_INSERTED[table]} FROM json_each(?2)"
        self._db.execute(sql, (self._first, rows))

    def discard(self) -> None:
        for table in _INSERTED:
            self._db.execute(f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", (self._first, self._last))

    def sizes(self) -> list[int]:
        """Of the three tables."""
        sql = "SELECT count(*) FROM {} WHERE key BETWEEN ? AND ?"
        return [self._value(sql.format(table), self._first, self._last) for table in _INSERTED]

    # Reading

    def _steps(self, clause: str, *values: Any) -> list[Step]:
        return list(map(_step, self._rows(f"SELECT {_COLUMNS} FROM nodes {clause}", *values)))

    def at(self, index: int) -> Step | None:
        return next(iter(self._steps("WHERE key = ?", self._first + index)), None)

    def in_stage(self, stage: Stage, limit: int = -1) -> list[Step]:
        """The most urgent first."""
        clause = "WHERE workflow = ? AND stage = ? ORDER BY priority DESC, key LIMIT ?"
        return self._steps(clause, self._workflow, int(stage), limit)

    def indexes_in(self, stages: Iterable[Stage]) -> list[int]:
        sql = f"SELECT key FROM nodes WHERE workflow = ? AND stage IN {_listed(stages)}"
        return sorted(proc_of(key) for (key,) in self._rows(sql, self._workflow))

    def clusters_in(self, stages: Iterable[Stage]) -> list[int]:
        sql = f"SELECT cluster FROM nodes WHERE workflow = ? AND stage IN {_listed(stages)}"
        return sorted(cluster for (cluster,) in self._rows(sql, self._workflow))

    def names(self, stages: Iterable[Stage] = Stage) -> dict[str, int]:
        """With the index of each."""
        sql = f"""SELECT json_group_array(json_array(node -> 'name', key - ?)) FROM nodes
                  WHERE workflow = ? AND stage IN {_listed(stages)}"""
        return dict(json.loads(self._value(sql, self._first, self._workflow)))

    def subdags(self) -> list[Step]:
        return self._steps(
            "WHERE key BETWEEN ? AND ? AND node ->> 'kind' = 'subdag'", self._first, self._last
        )

    def overview(self) -> Iterator[tuple[str, Stage, Try]]:
        """Each node's name, and how it stands."""
        sql = """SELECT json_group_array(json_array(node -> 'name', stage, json(attempt)) ORDER BY key)
                 FROM nodes WHERE key BETWEEN ? AND ?"""
        untried, stages = Try(), list(Stage)
        with decoding(f"the record of a node of workflow {self._workflow}"):
            for name, stage, attempt in json.loads(self._value(sql, self._first, self._last)):
                yield name, stages[stage], Try(**attempt) if attempt else untried

    def joins(self) -> list[Join]:
        sql = """SELECT json_group_array(json_array(json(parents), json(children)) ORDER BY key)
                 FROM joins WHERE key BETWEEN ? AND ?"""
        return [Join(*join) for join in json.loads(self._value(sql, self._first, self._last))]

    def parent_names(self, index: int, most: int) -> tuple[str, ...]:
        """Empty if there are more than `most`."""
        sql = """SELECT DISTINCT parent.value FROM nodes CROSS JOIN json_each(above) AS line
                 CROSS JOIN joins ON joins.key = ?1 + line.value CROSS JOIN json_each(parents) AS parent
                 WHERE nodes.key = ?1 + ?2 LIMIT ?3"""
        parents = [parent for (parent,) in self._rows(sql, self._first, index, most + 1)]
        if not 0 < len(parents) <= most:
            return ()
        sql = f"SELECT json_group_array(node -> 'name' ORDER BY key) FROM nodes WHERE {_AMONG}"
        return tuple(json.loads(self._value(sql, self._first, str(parents))))

    def description(self, index: int) -> Description:
        text = self._value("SELECT description FROM descriptions WHERE key = ?", self._first + index)
        return Description(*json.loads(text))

    def count_stages(self) -> list[int]:
        sql = "SELECT stage, count(*) FROM nodes WHERE workflow = ? GROUP BY stage"
        counts = dict(self._rows(sql, self._workflow))
        return [counts.get(stage, 0) for stage in Stage]

    def count_in_category(self, category: Category) -> int:
        sql = f"""SELECT count(*) FROM nodes INDEXED BY nodes_by_category
                  WHERE workflow = ? AND category = ? AND stage IN {_listed((Stage.READING, Stage.QUEUED))}"""
        return int(self._value(sql, self._workflow, category.number))

    def first_parked(self, category: Category) -> Step | None:
        clause = """INDEXED BY nodes_by_category WHERE workflow = ? AND category = ? AND stage = ?
                    ORDER BY priority DESC, key LIMIT 1"""
        return next(iter(self._steps(clause, self._workflow, category.number, int(Stage.PARKED))), None)

    def with_descendants(self, indexes: list[int]) -> list[int]:
        sql = _DESCENDANTS.format("1") + "SELECT json_group_array(place / 2) FROM reached WHERE place % 2 = 0"
        found: list[int] = json.loads(self._value(sql, self._first, str(indexes)))
        return found

    # Changing

    def save(self, step: Step) -> None:
        values = (int(step.stage), step.cluster, encode(try_as_json(step.attempt)), self._first + step.index)
        self._db.execute("UPDATE nodes SET stage = ?, cluster = ?, attempt = ? WHERE key = ?", values)

    def release_children(self, index: int) -> Counter[Stage]:
        """Of a node that is now done. Returns the stages that waiting nodes have moved to."""
        sql = """UPDATE joins SET waiting = waiting - 1 WHERE key IN
                     (SELECT ?1 + value FROM nodes CROSS JOIN json_each(below) WHERE nodes.key = ?1 + ?2)
                 RETURNING iif(waiting, NULL, children)"""
        opened = [children for (children,) in self._rows(sql, self._first, index) if children]
        amounts = Counter(child for children in opened for child in json.loads(children))
        by_amount: dict[int, list[int]] = {}
        for child, amount in amounts.items():
            by_amount.setdefault(amount, []).append(child)
        moved: Counter[Stage] = Counter()
        for amount, children in by_amount.items():
            among = (self._first, str(children))
            self._db.execute(f"UPDATE nodes SET waiting = waiting - ?3 WHERE {_AMONG}", (*among, amount))
            for stage in (Stage.PRE_READY, Stage.READY):
                sql = f"""UPDATE nodes SET stage = ?3
                          WHERE {_AMONG} AND waiting = 0 AND stage = {Stage.WAITING:d} AND first_stage = ?3"""
                self._db.execute(sql, (*among, int(stage)))
                moved[stage] += self._db.changes()
        return moved

    def give_up_descendants(self, indexes: list[int]) -> int:
        """Of nodes that have failed. Returns how many it makes futile."""
        onwards = f"stage IN {_listed((Stage.WAITING, Stage.FAILED))}"
        sql = f"""{_DESCENDANTS.format(onwards)}
            UPDATE nodes SET stage = {Stage.FUTILE:d} WHERE +stage = {Stage.WAITING:d}
                AND key IN (SELECT ?1 + place / 2 FROM reached WHERE place % 2 = 0)"""
        self._db.execute(sql, (self._first, str(indexes)))
        return self._db.changes()

    def move_all(self, stages: Iterable[Stage], to: Stage) -> None:
        sql = f"UPDATE nodes SET stage = ? WHERE workflow = ? AND stage IN {_listed(stages)}"
        self._db.execute(sql, (int(to), self._workflow))

    def start_over(self, indexes: list[int], afresh: bool) -> None:
        """They wait again, with no try behind them. Unless `afresh`, a sub-DAG keeps its finished nodes."""
        kept = """json_object('earlier_subdag', coalesce(attempt ->> 'job', attempt ->> 'earlier_subdag'),
                              'ignores_rescue', json(coalesce(attempt -> 'ignores_rescue', 'false')))"""
        of_subdag = "json_object('ignores_rescue', json('true'))" if afresh else kept
        sql = f"""UPDATE nodes SET stage = {Stage.WAITING:d}, cluster = NULL,
                  attempt = iif(node ->> 'kind' = 'subdag', {of_subdag}, '{{}}')
                  WHERE {_AMONG} AND (stage != {Stage.WAITING:d} OR attempt != '{{}}' OR ?3)"""
        self._db.execute(sql, (self._first, str(indexes), afresh))

    def count_waits_afresh(self) -> None:
        """After nodes have ceased to be done."""
        for table, array, others, unmet in (
            ("joins", "parents", "nodes", f"stage != {Stage.DONE:d}"),
            ("nodes", "above", "joins", "waiting > 0"),
        ):
            count = f"""(SELECT count(*) FROM json_each({table}.{array}) AS each
                         CROSS JOIN {others} AS other ON other.key = ?1 + each.value WHERE other.{unmet})"""
            sql = f"UPDATE {table} SET waiting = {count} WHERE key BETWEEN ?1 AND ?2 AND waiting != {count}"
            self._db.execute(sql, (self._first, self._last))

    def free_the_waiting(self, except_for: int | None) -> None:
        """Those that have no parent to wait for."""
        sql = f"""UPDATE nodes SET stage = first_stage
                  WHERE workflow = ? AND stage = {Stage.WAITING:d} AND waiting = 0 AND key - ? IS NOT ?"""
        self._db.execute(sql, (self._workflow, self._first, except_for))
