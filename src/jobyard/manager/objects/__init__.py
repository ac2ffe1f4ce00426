"""The objects of `jobyard list`, and the reports. All of it only reads."""
