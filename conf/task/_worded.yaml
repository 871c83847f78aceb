wording: harness # lm-evaluation-harness's, which dgMARK uses; or opencompass
prompt: ${oc.select:task.recommended.wordings.${task.wording},''}
