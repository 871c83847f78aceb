# The default of `experiment=generate`: with a watermark, long enough for it to be detected.
defaults: [_t32_b16, _self_]

tokens: ${tracemark.watermarked:tokens,32}
