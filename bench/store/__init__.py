"""The stage store, which keeps each costly result so that it is computed once."""
