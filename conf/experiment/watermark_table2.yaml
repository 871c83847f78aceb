# @package _global_
# dgMARK's Table 3, which is Table 2 on its project page.
defaults:
  - _as_published
  - _self_
  - override /scale: paper
  - override /task: _table2_${scale}
  - override /length: task
  - override /watermark: dgmark

experiment:
  _target_: tracemark.TaskExperiment
  name: watermark_table2
  suggests: { prompts: "${task.suggests.prompts}", builtin: problems, validate_marks: false }
  grid:
    model: ${scale.task_models}
    task: ${scale.tasks}
    sampling: ["sampling=greedy,top3"]
    method:
      - watermark=dgmark watermark.lookahead=1,3
      - watermark=kgw,pattern_mark watermark.strength=3
  views:
    - _target_: tracemark.evaluators.experiments.watermark.tables.Table2
