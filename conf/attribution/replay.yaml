_target_: tracemark.Replay
steps: ${oc.select:scale.replay_steps,3}
statistic: confidence
