"""Runs a DAG with arguments, a retry and a sub-DAG, and prints the name of its file."""

import pycondor

folders = {"submit": "submit", "output": "logs", "error": "logs", "log": "logs"}
dag = pycondor.Dagman("whole", submit="submit")
split = pycondor.Job("split", "./step.sh", dag=dag, **folders)
split.add_arg("left 3")
split.add_arg("right 4", name="flaky", retry=1)

inner = pycondor.Dagman("inner", submit="submit", dag=dag)
inner.add_parent(split)
pycondor.Job("middle", "./step.sh", arguments="middle 5", dag=inner, **folders)

pycondor.Job("last", "./step.sh", arguments="last 6", dag=dag, getenv=True, **folders).add_parent(inner)
dag.build_submit(submit_options="-maxjobs 1")
print(dag.submit_file)
