"""Views that belong to one named study each."""
