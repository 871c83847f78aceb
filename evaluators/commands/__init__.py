"""The subcommands of `tracemark`, which finds them through entry points."""
