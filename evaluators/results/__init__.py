"""What a run leaves: its rows and files, its tables, and the papers' figures to set beside them."""
