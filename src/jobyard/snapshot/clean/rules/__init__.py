"""One module of rules for each system; see `table.py`."""
