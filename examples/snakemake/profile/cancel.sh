#!/bin/sh
# One request for all the ids, because Snakemake allows two seconds. The constraint passes over jobs
# that have just ended.
exec jobyard rm --where 'JobStatus != 4' "$@"
