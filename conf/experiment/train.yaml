_target_: tracemark.TrainExperiment
name: train
export: null # a new folder for a copy of the final checkpoint
merge: false # export a LoRA variant as a whole model
