# The quickstart's recipe. Under `scenario=cca` it compares steps 24 and 20, whose short answers are much alike.
defaults: [quick, _self_]

answer_tokens: ${length.tokens}
early_share: 0.83
