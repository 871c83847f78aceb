# The values of "Every Step Counts".
alpha: 10.0
beta: 0.5
gamma: 2.0
