"""What runs on a cluster's node: a keeper for one attempt, which reports through files."""
