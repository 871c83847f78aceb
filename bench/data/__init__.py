"""Prompt sets and their disjoint splits."""
