# Fast-dLLM's parallel decoding: every candidate above the threshold is unmasked at once.
cache: none
threshold: 0.9
