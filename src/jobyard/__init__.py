"""A durable batch job queue.

The names in `__all__` are the public Python API. Every submodule is private.
"""

__version__ = "0.1.0"
