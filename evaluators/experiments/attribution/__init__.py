"""Which model wrote a response: the candidates, a row for each method, and the views of their trajectories."""
