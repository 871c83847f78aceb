defaults: [_base, _self_]

_target_: bench.data.public.GSM8K
name: gsm8k
tagged: ${model.suggests.tagged}
