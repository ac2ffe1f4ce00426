"""Support snapshots: collecting them, cleaning them of names, and reading them again."""
