"""Watermark = rule × channel."""
