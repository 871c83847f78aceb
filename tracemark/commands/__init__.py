"""The subcommands of `tracemark`. Each reads its arguments, makes one call and prints the result."""
