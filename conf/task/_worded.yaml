wording: harness
prompt: ${oc.select:task.recommended.wordings.${task.wording},''}
