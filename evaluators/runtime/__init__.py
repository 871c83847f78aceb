"""What every experiment runs in: the job, its plan, its grid, its rows' conditions and its W&B run."""
