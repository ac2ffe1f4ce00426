"""Checkpoints: taking them while a job runs, and putting its files back as they were."""
