_target_: evaluators.tasks.mmlu.MMLU
name: mmlu
prompt: "There is a single choice question about {subject}. Answer the question by replying A, B, C or D.\nQuestion: {question}\n{choices}\nAnswer: "
shots: 5
suggests: { tokens: 3, block: 3, prompts: null }
