# The published length and block of the task, for this model.
tokens: ${task.recommended.tokens}
block: ${oc.select:model.block,${oc.select:model.recommended.task_blocks.${task.name},${task.recommended.block}}}
steps: null
