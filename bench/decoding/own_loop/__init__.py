"""Steps in a loop that is the user's own, which runs the network and hands over its ids and logits."""
