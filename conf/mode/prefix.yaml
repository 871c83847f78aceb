# Fast-dLLM's prefix cache: keys and values before the block are reused.
cache: prefix
threshold: null
