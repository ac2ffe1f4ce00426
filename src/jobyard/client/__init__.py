"""The Python API. Scripts run the commands in loops, so what they all need here imports very little."""
