defaults:
  - override /length@_global_.length: _generate
  - override /sampling@_global_.sampling: _generate
  - override /decoding@_global_.decoding: _generate

_target_: tracemark.GenerateExperiment
name: generate
record: null # also write trajectories.npz; null does so in exact mode, the only one that can
recommended: { prompts: 32 }
