"""ROC curves, thresholds and intervals, in numpy alone."""
