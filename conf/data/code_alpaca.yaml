defaults: [_base, _self_]

_target_: bench.data.public.CodeAlpaca
name: code_alpaca
