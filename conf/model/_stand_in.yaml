_target_: tracemark.MaskedLM
revision: null
adapter: null
dtype: float32
recommended: # defaults for other groups
  prompt_tokens: 32
  tagged: false
  judge: openai-community/gpt2
  encoder: sentence-transformers/all-MiniLM-L6-v2
  rewriter: distilbert/distilroberta-base
  paraphraser: HuggingFaceTB/SmolLM2-360M-Instruct
  judge_dtype: float32
  judge_separator: ""
  # Committing the surest candidate favours copying, and these models then loop, greedy or at any
  # temperature. The penalty stops that.
  repeat_penalty: 1.0
  temperature: 1.0
  top_k: 50
  watermarked: # experiment=generate's defaults with a watermark
    tokens: 128
    temperature: ${model.recommended.temperature}
    top_k: ${model.recommended.top_k}
    repeat_penalty: ${model.recommended.repeat_penalty}
    order: random # the surest position leaves too little entropy for racemark
    eos: ban # untuned, these models often end after a few tokens
