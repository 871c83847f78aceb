"""ROC curves, thresholds and intervals, in NumPy and SciPy alone."""
