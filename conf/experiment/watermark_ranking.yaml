# @package _global_
# Every preset: clean, paraphrased, and with a fifth of its tokens deleted.
defaults:
  - _watermark_study
  - _every_watermark
  - _self_

experiment:
  name: watermark_ranking
  grid:
    preset: ["watermark=${experiment.watermarks}", "watermark=gumbel decoding.top_k=null", watermark=dgmark_unkeyed]
    attack: ["attack=none,paraphrase,delete"]
  views:
    - _target_: tracemark.TableView
      name: ranking
      detectors: [all]
      negatives: human
      sections: [attack]
      rank_by: tpr_at_1pct
      metrics: [ppl, distinct_bigrams, tpr_at_1pct, fpr_at_1pct, meaning_kept]
