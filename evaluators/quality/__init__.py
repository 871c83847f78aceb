"""How good a text is: its perplexity, length and repetition, and what an attack left of it."""
