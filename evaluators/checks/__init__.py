"""`tracemark check`: what a method must do before its numbers can be trusted."""
