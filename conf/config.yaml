# A group may choose the options of the groups above it. The command line beats them all.
defaults:
  - _self_
  - optional usual_watermark: dgmark # the default of experiments that need one; a model or sampler that cannot carry it names another
  - logger: wandb
  - trainer: stand_in
  - model: distilroberta
  - task: builtin
  - data: builtin
  - length: _t32_b16
  - sampling: greedy
  - mode: exact
  - decoding: confidence
  - scenario: ira
  - effects: paper
  - feature: ddm
  - attribution: gta
  - watermark: none
  - attack: none
  - scale: null
  - experiment: quickstart
  - launcher: null
  - multirun: null

seed: 0 # of decoding; data.seed and trainer.seed are apart, so this retrains nothing
key_index: 0 # which of the keys that TRACEMARK_KEY gives rise to; 0 is that key itself
keys: 1 # prompts take turns among this many, from key_index on
batch_size: auto # of decoding; auto fits the memory, and backs off if it runs out
device: auto
devices: 1 # processes on each node that share the job; auto is every GPU
nodes: 1
dry_run: false # list the stages, which are stored already, and the time, memory and disk that the rest would take
estimate_for: null # the GPU of a dry run, if not this device: a100, a100_40gb, h100, rtx4090 or rtx4060
stop_early: true # decode nothing more of an answer once it has ended, unless trajectories are recorded
validate_marks: true # mark calibration prompts too, for val/ and accuracy
detector: default # the watermark's own first choice
protocol: disjoint # or paper: test on fine-tuning prompts, with thresholds from the test set
confidence_digits: null # round trajectories' probabilities before scoring, as an API might
confidence_noise: null # or add normal noise of this deviation to their log-odds
drift: null # overrides under which attribution's test responses alone are written, such as 'data=code_alpaca'
min_tokens: 0 # watermark runs drop and count shorter answers
human_texts: ${attack.recommended.human_texts} # human negatives per part, at most
metrics: [] # more metrics of the texts, each from its metric/NAME.yaml
metric: {} # their settings, as metric.NAME.KEY

watermark: # every preset accepts these, so that mixed grids compose
  strength: null
  lookahead: 1
  message_bits: null # of a multi-bit watermark; others refuse it
  message: null # what it carries; null draws one for each text

# What a group recommends to the others, unless its own file says otherwise.
# evaluators/config/recommended.py has every such key, with its type and the key whose default it is.
model:
  recommended:
    sampler: llada
    threshold: null
    edit_threshold: null
    drills: 0
    rater: null
    dipper: kalpeshk2011/dipper-paraphraser-xxl
    commit_sweep: ["", "++length.commits=2,4,8"]
experiment:
  recommended: { prompts: null, builtin: problems, column: prompt }
attack:
  recommended: { human_texts: 2000 }

meaning:
  path: ${model.recommended.encoder}

judge:
  path: ${model.recommended.judge}
  revision: null
  dtype: ${model.recommended.judge_dtype}
  separator: ${model.recommended.judge_separator}
  batch_size: 8

hydra:
  job:
    name: tracemark
  run:
    dir: outputs/runs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/multiruns/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  job_logging: # our own messages go to stderr and to this file; other libraries' only to the file
    root:
      handlers: [file]
    loggers:
      fontTools: {level: WARNING} # it lists every glyph of a PDF
  hydra_logging:
    handlers:
      console:
        stream: ext://sys.stderr
