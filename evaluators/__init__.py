"""Experiments, metrics, tracking and figures."""
