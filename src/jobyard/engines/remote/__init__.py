"""The manager's side of HTCondor, Slurm and PBS: what is sent, and what their reports do to jobs."""
