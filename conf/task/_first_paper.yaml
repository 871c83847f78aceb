# The first task of `dgmark_table3` at `scale=paper`.
defaults: [mmlu]
