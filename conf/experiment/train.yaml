_target_: tracemark.TrainExperiment
name: train
export: null
merge: false
