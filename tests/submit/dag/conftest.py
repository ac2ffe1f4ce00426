import pytest

from jobyard.errors import InputError
from jobyard.model.dag import NodeRun
from jobyard.submit.dag import check_dag, read_dag, read_node_jobs


class Flows:
    """Reads DAGs in a directory, as flow.dag."""

    def __init__(self, folder):
        self.write, self.cwd = folder.write, str(folder.path)

    def read(self, text, **options):
        self.write("flow.dag", text)
        dag = read_dag("flow.dag", cwd=self.cwd, **options)
        check_dag(dag)
        return dag

    def nodes(self, text):
        dag = self.read(text)
        assert dag.warnings == []
        return {node.name: node for node in dag.nodes}

    def edges(self, text):
        dag = self.read(text)
        names = [node.name for node in dag.nodes]
        return {(names[a], names[b]) for join in dag.joins for a in join.parents for b in join.children}

    def warning(self, text):
        (warning,) = self.read(text).warnings
        return warning

    def error(self, text, **options):
        with pytest.raises(InputError) as caught:
            self.read(text, **options)
        return str(caught.value)

    def jobs(self, dag, node, run=None):
        description = None if node.inline is None else dag.descriptions[node.inline]
        return read_node_jobs(
            node,
            run or NodeRun(7),
            description=description,
            cwd=self.cwd,
            environ={},
            new_cluster_id=lambda: 8,
        )


@pytest.fixture
def flows(folder):
    return Flows(folder)
