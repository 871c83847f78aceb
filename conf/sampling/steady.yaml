# Greedy, with the penalty that keeps a small proxy model from looping. For other models it is plain greedy.
defaults: [greedy, _self_]

repeat_penalty: ${model.recommended.repeat_penalty}
