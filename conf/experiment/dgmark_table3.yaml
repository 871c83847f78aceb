# @package _global_
# dgMARK's Table 3: task accuracy.
defaults:
  - _self_
  - override /scale: paper
  - override /task: _first_${scale}
  - override /length: task
  - override /watermark: dgmark

experiment:
  _target_: tracemark.TaskExperiment
  name: dgmark_table3
  recommended: { prompts: "${task.recommended.prompts}" }
  grid:
    model: ${scale.task_models}
    task: ${scale.tasks}
    sampling: ["sampling=greedy,top3"]
    method:
      - watermark=dgmark watermark.lookahead=1,3
      - watermark=kgw,pattern_mark watermark.strength=3
  views:
    - _target_: tracemark.TableView
      name: table3
      printed: dgmark_table3
      labels: [order]
      metrics: [task_accuracy, task_accuracy_change, tpr_at_1pct]

validate_marks: false
