"""The parts of `tracemark.bench.data.reader`: where rows come from, and how each format holds them."""
