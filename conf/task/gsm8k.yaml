_target_: evaluators.tasks.numeric.GSM8K
name: gsm8k
prompt: "Question: {question}\nLet's think step by step\nAnswer:"
shots: 4
suggests: { tokens: 256, block: 8, prompts: null }
