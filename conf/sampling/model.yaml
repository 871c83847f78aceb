# The sampling under which this model writes well.
temperature: ${model.suggests.temperature}
top_k: ${model.suggests.top_k}
repeat_penalty: ${model.suggests.repeat_penalty}
