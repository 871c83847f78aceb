# dgMARK's channel with a token list: no position, so a deletion costs one token's evidence.
name: listmark
strength: 4.0 # tuned on ModernBERT; null is no limit
lookahead: 1
rule:
  _target_: tracemark.TokenList
  gamma: 0.5
  fresh: true
channel:
  _target_: tracemark.Order
  strength: ${watermark.strength}
  lookahead: ${watermark.lookahead}
