# @package _global_
# A DiffusionGemma with random weights, which trains on task=builtin in minutes on a CPU. It knows no other language.
defaults:
  - tiny_gemma
  - _self_
  - override /trainer: toy

model:
  _target_: tracemark.ToyGemma
  name: toy_gemma
  layers: 3
  width: 64
  words: >-
    Ana Ben Chen Dev Eva Femi Gus Hana Ivan Jo Kai Lena Omar Rosa
    apples books cards coins eggs nails pens plums seeds shells stamps
    How Well So Now Here Right Okay our your short little brief simple small given text story note passage puzzle problem
    clearly plainly simply just really directly says states shows notes reports means owns holds keeps
    exactly precisely only some today altogether overall already
  recommended:
    drills: 40000
