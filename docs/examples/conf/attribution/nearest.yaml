_target_: nearest.py:Nearest
neighbours: 5
