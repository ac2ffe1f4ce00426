"""What is collected from each system, as tables, and the runner that works through them."""
