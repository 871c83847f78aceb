defaults: [_base, _self_]

_target_: tracemark.CodeAlpaca
name: code_alpaca
