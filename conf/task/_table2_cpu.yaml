# The first task of Table 2 at `scale=cpu`.
defaults: [builtin]
