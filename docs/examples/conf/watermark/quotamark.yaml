# One of our rules, through a channel of your own.
name: quotamark
strength: 4.0
rule:
  _target_: tracemark.bench.watermarks.token_list.TokenList
channel:
  _target_: quotamark.py:Quota
  strength: ${watermark.strength}
  share: 0.9
