#!/bin/sh
# Prints running, success or failed for one job. The reason for a failure goes to stderr.
jobyard wait --timeout 0 "$1" 2>/dev/null
case $? in
0) echo success ;;
1)
    jobyard why "$1" >&2
    # Snakemake gives up on a held job, so it must not be released and write its outputs later.
    jobyard rm "$1" >/dev/null 2>&1
    echo failed
    ;;
# A yard that cannot be asked for the moment (3) is no evidence that the job has ended.
3 | 124) echo running ;;
*)
    echo "cannot ask jobyard about job $1" >&2
    exit 1
    ;;
esac
