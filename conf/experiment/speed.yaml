# @package _global_
defaults:
  - override /model: modernbert

experiment:
  _target_: tracemark.SpeedExperiment
  name: speed
  rounds: 3
  prompt_tokens: 32
  only: null
  contenders:
    exact: { base: null }
    plain: { loop: plain, base: null }
    plain_batched: { loop: plain_batched }
    padded: { ragged: true }
    recorded: { record: true }
    order: { overrides: watermark=dgmark }
    lookahead: { overrides: watermark=dgmark watermark.lookahead=3, base: order }
    bias: { overrides: watermark=pattern_mark }
    sampled: { overrides: sampling=top3 }
    gumbel: { overrides: sampling=top3 watermark=gumbel, base: sampled }
    prefix: { overrides: mode=prefix }
    dual: { overrides: mode=dual }
    parallel: { overrides: mode=parallel }
    dual_parallel: { overrides: mode=dual_parallel }
  recommended: { builtin: prose }
