"""The table and the plot that any study draws from its rows, as `experiment.views` in its YAML file describes them."""
