# What `scale=cpu` means there: no small block-causal model is at hand, so a stand-in.
defaults: [_watermark_cpu]
