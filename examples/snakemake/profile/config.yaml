executor: cluster-generic
cluster-generic-submit-cmd: submit.py
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: cancel.sh
cluster-generic-cancel-nargs: 1000
# How many are queued at once. The yard decides how many run.
jobs: 100
seconds-between-status-checks: 2
default-resources:
  # Without this, Snakemake guesses a size for each rule, and a job that exceeds the guess is stopped.
  mem_mb: 0
