# The first task of Table 2 at `scale=paper`.
defaults: [mmlu]
