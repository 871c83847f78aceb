"""Timings of our loop against the plain one."""
