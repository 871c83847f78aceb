_target_: copying.py:Copying
min_letters: 4
