# How alike the answers to one prompt are under one key, from 0 to 1.
_target_: tracemark.SelfBleu
answers: 3
