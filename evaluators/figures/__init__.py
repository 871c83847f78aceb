"""Figures and pages that experiments leave in their run folder."""
