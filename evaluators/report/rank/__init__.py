"""Groups rows into leaderboards, ranks the methods, and says what the ranking shows."""
