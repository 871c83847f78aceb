limit: ${experiment.recommended.prompts}
reference_limit: null
calibration_limit: null
prompt_tokens: ${model.recommended.prompt_tokens}
seed: 0
shares: [0.3, 0.3, 0.1, 0.3] # fine-tuning, reference, calibration, test
