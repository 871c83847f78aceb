"""The loop's parts for block-causal models: SDAR, LLaDA 2.0 and LLaDA 2.1."""
