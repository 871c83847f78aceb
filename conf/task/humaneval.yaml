defaults: [_worded, _self_]

_target_: tracemark.HumanEval
name: humaneval
sandbox:
  seconds: 10
  memory_mb: 1024
  allow_unisolated: false # true runs model-written code with your own rights where bubblewrap does not work
recommended:
  tokens: 512
  block: 8
  prompts: null
  wordings:
    opencompass: "Complete the following python code:\n{code}"
    harness: "{code}"
