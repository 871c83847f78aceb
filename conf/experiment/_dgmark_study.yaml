# @package _global_
# What the dgmark_* studies share: the watermark studies' protocol, with the paper's own for Dream.
defaults:
  - _watermark_study
  - _self_
  - override /length: _dgmark_${scale}

experiment:
  _target_: tracemark.DgmarkExperiment

validate_marks: false
min_tokens: ${oc.select:model.recommended.dgmark_${scale.name}.min_tokens,${scale.min_tokens}}
