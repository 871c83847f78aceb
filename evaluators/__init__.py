"""Experiments, metrics, tracking and reports. The names below are the public ones, and docs/api.md describes them."""

from bench.lazy import exports

__all__, __getattr__ = exports(__name__, {"report.runs": "load_results"})
