"""The code around running jobs. It needs only the standard library of Python 3.9."""
