# Fast-dLLM's dual cache: only the block is run, after its first step.
cache: dual
threshold: null
