"""Groups rows into leaderboards, and ranks and compares their methods."""
