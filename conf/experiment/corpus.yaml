# @package _global_
# Texts or scores made elsewhere. The model lends its tokenizer and its perplexity model, and decodes nothing.
defaults:
  - override /model: modernbert
  - override /data: file
  - override /sampling: model

experiment:
  _target_: tracemark.CorpusExperiment
  name: corpus
  higher_is_better: []
  lower_is_better: []
  recommended: { column: text }
