"""Jobs, events, the lifecycle and policies. Nothing here does I/O."""
