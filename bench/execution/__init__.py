"""Where and how a job runs: its device, its processes, its signals and its progress."""
