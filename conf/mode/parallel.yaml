# Fast-dLLM's parallel decoding: every candidate this probable is committed at once.
cache: none
threshold: 0.9
