"""What is under test: models, data, decoding, attribution and watermarks; the stage store."""
