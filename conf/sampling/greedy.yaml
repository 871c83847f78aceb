temperature: 0.0
top_k: null
repeat_penalty: 0.0
