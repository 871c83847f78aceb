"""Draws leaderboards as HTML, Markdown, LaTeX, figures and W&B views."""
