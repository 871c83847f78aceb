# Keyed clocks race for each write, which keeps the text's law. It has no strength, and needs a temperature above 0.
name: racemark
strength: null
lookahead: 1
rule:
  _target_: tracemark.Clocks
  subkeys: 64
  common: 100 # how many of the commonest spellings are not scored
channel:
  _target_: tracemark.Race
