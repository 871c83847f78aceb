defaults: [_worded, _self_]

_target_: tracemark.GSM8KTask
name: gsm8k
shots: ${oc.select:task.recommended.shots.${task.wording},4}
recommended:
  tokens: 256
  block: 8
  prompts: null
  shots: { opencompass: 4, harness: 5 }
  wordings:
    opencompass: "Question: {question}\nLet's think step by step\nAnswer:"
    harness: "Question: {question}\nAnswer:"
