# The sampling under which this model writes well.
temperature: ${model.recommended.temperature}
top_k: ${model.recommended.top_k}
repeat_penalty: ${model.recommended.repeat_penalty}
