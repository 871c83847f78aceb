"""The calls of the Python API. The commands are thin over them."""
