"""What is under test: models, data, decoding, watermarks, attacks and attribution, and the store of their results."""
