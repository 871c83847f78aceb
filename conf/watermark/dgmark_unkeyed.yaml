# dgMARK with its released code's rule, token id mod 2. It has no secret.
defaults: [dgmark, _self_]

name: dgmark_unkeyed
rule:
  _target_: tracemark.UnkeyedParity
