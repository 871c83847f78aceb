# A chat model's rating of each answer, from 1 to 10.
_target_: tracemark.Rating
model: null
usual_model: ${model.recommended.rater}
criteria: how fluent and coherent it is, and how well it answers or continues the prompt

# For a model that runs here
revision: null
dtype: auto
reply_tokens: 64

# For an OpenAI-compatible server, which is sent every prompt and answer
url: null
key_variable: null
request: { temperature: 0 }
concurrency: 8
timeout: 120
retries: 6
