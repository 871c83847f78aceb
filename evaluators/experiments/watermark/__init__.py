"""Whether a text is marked: detection, false positives, forgery and the cost in task accuracy."""
