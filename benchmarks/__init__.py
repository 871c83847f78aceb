"""Timings, counts and simulations behind figures in the manual. Run one as `python -m benchmarks.NAME`."""
