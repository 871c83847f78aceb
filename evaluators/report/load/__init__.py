"""Reads finished runs from their files."""
