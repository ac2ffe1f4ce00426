"""The runner: the code around one attempt of a job that has a scratch directory or a container."""
