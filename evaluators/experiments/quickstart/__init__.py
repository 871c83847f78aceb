"""The first run: attribution and watermarks on small proxy models, with what they show in words."""
