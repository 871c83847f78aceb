"""Each experiment turns a job into rows, scores and figures."""
