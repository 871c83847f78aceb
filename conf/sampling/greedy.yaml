# Plain greedy decoding.
temperature: 0.0 # the default of `decoding.temperature`
top_k: null # the default of `decoding.top_k`
repeat_penalty: 0.0 # the default of `decoding.repeat_penalty`
