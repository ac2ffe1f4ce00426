"""Checks a yard and its host, and salvages a damaged store."""
