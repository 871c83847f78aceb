# What `scale=paper` means in a study of block-causal decoding.
defaults: [_llada2]
