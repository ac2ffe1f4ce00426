"""The web console: a server on loopback that stands between a browser and the yard's socket."""
