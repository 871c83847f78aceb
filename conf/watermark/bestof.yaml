# The best of N whole answers, by a keyed direction among sentence embeddings. It costs N decodes, for at most
# log N of evidence: an example of a channel on finished text, too weak to flag a single text.
name: bestof
strength: 16 # N
strengths: [2, 4, 8, 16, 32]
lookahead: 1
rule:
  _target_: tracemark.Direction
  encoder:
    _target_: tracemark.SentenceEncoder
    path: ${model.recommended.encoder}
channel:
  _target_: tracemark.BestOf
  candidates: ${watermark.strength}
