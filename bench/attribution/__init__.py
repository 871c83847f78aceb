"""Attribution = feature × scorer."""
