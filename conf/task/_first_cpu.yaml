# The first task of `dgmark_table3` at `scale=cpu`.
defaults: [builtin]
