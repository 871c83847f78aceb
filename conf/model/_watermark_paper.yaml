# What `scale=paper` means in a watermark study: LLaDA 1.5.
defaults: [_large, _self_]

_target_: tracemark.LLaDA
name: llada15
path: GSAI-ML/LLaDA-1.5
context: 4096
recommended:
  rival: dream
  task_blocks: { gsm8k: 16 }
