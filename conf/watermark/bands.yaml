# LFBB's learned bands, without its predictor. A run learns the table once, and leaves it in its bands/ folder.
name: bands
strength: 2.0 # its paper's δ = 4, at temperature 0.5
strengths: [0.5, 1, 1.5, 2.5, 4] # the strengths that studies sweep, weakest first
lookahead: 1
rule:
  _target_: tracemark.Bands
  bands: 4
  foresight: 0.5
  table: null
  learning:
    texts: ${tracemark.at_scale:{cpu:32,small:400,paper:3000}}
    tilt: 4.0
    passes: 12
channel:
  _target_: tracemark.Bias
  strength: ${watermark.strength}
