# @package _global_
# Texts or scores made elsewhere. The model lends its tokenizer and its perplexity model, and decodes nothing.
defaults:
  - override /model: modernbert
  - override /data: file
  - override /sampling: model

experiment:
  _target_: tracemark.CorpusExperiment
  name: corpus
  recommended: { column: text }
