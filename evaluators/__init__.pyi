from .report.runs import load_results as load_results
