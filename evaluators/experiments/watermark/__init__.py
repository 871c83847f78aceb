"""Whether a text is watermarked: detection, false positives, forgery and the cost in task accuracy."""
