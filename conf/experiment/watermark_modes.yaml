# @package _global_
# What the caches and parallel decoding do to perplexity and detection.
defaults:
  - _watermark_study
  - _self_

experiment:
  name: watermark_modes
  grid:
    mode: ["mode=exact,prefix,dual,parallel,dual_parallel"]
  views:
    - _target_: tracemark.TableView
      name: modes
      labels: [mode]
      metrics: [commit_steps, ppl, distinct_bigrams, tpr_at_1pct, tpr_at_0p01pct]
