defaults:
  - override /length@_global_.length: _generate
  - override /sampling@_global_.sampling: _generate
  - override /decoding@_global_.decoding: _generate

_target_: tracemark.GenerateExperiment
name: generate
record: null
recommended: { prompts: 32 }
