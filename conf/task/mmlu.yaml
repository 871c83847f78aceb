defaults: [_worded, _self_]

_target_: tracemark.MMLU
name: mmlu
shots: 5
recommended:
  tokens: 3
  block: 3
  prompts: null
  wordings:
    opencompass: "There is a single choice question about {subject}. Answer the question by replying A, B, C or D.\nQuestion: {question}\n{choices}\nAnswer: "
    harness: "{question}\n{choices}\nAnswer:"
