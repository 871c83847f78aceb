"""Turns what `bench` makes into numbers: experiments, statistics, tracking and reports."""
