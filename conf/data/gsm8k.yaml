defaults: [_base, _self_]

_target_: tracemark.GSM8K
name: gsm8k
tagged: ${model.recommended.tagged}
