"""Identifies the watermark in a user's own texts, and the model behind their own trajectories."""
