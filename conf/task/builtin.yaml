# Easy look-up problems. The model is first fine-tuned on others of their kind.
_target_: tracemark.BuiltinTask
name: builtin
drills: ${model.recommended.drills}
recommended: { tokens: 20, block: 20, prompts: 100 }
