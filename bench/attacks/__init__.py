"""Attacks on text. A detector sees their output re-tokenised."""
