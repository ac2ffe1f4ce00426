"""Obfuscation: learn the names in a folder, write a copy without them, and search the copy for them."""
