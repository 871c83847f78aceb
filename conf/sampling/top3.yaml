# dgMARK's multinomial sampling.
temperature: 1.0
top_k: 3
repeat_penalty: 0.0
