"""Tasks whose answers can be graded, to measure what a watermark costs in accuracy."""
