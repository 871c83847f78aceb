# The published length and block of the task, for this model.
tokens: ${task.suggests.tokens}
block: ${oc.select:model.suggests.block,${oc.select:model.suggests.blocks.${task.name},${task.suggests.block}}}
steps: null
