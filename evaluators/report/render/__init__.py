"""Presents leaderboards as sentences, tables and charts: in HTML, Markdown, LaTeX, figure files and W&B."""
