# A group may choose the options of the groups above it. The command line beats them all.
defaults:
  - _self_
  - optional usual_watermark: dgmark # the default of experiments that need one; a model or sampler that cannot carry it names another
  - logger: wandb # whether and where a job logs to Weights & Biases (W&B)
  - trainer: stand_in # the recipe for fine-tuning
  - model: distilroberta # the diffusion language model under test
  - task: builtin # the graded problems of `experiment=tasks`
  - data: builtin # the prompts
  - length: _t32_b16 # the answers' length, blocks and steps
  - sampling: greedy # temperature, top-k and repeat penalty, set together
  - mode: exact # uncached decoding, or a faster kind that changes the output
  - decoding: confidence # the sampler, and the order in which it unmasks positions
  - scenario: ira # the models that attribution must tell apart
  - effects: paper # the values in the cells of a Directed Decoding Map (DDM)
  - feature: ddm # the numbers that a scorer reads from a trajectory
  - attribution: gta # the scorer, which says how well each candidate model explains a response
  - watermark: none # a rule that says which tokens are green, and a channel through which decoding favours them
  - attack: none # an edit of the texts before they are tested for the watermark
  - scale: null # the models and sample sizes of a study; studies choose `paper`
  - experiment: quickstart # what a job does
  - launcher: null # runs a sweep's jobs in parallel; without one they run in turn
  - multirun: null # a ready-made sweep

seed: 0 # the seed of decoding and attacks; `data.seed` and `trainer.seed` are apart, so this retrains nothing
key_index: 0 # which of the keys that TRACEMARK_KEY gives rise to; 0 is that key itself
keys: 1 # the prompts take turns among this many keys, from `key_index` on
batch_size: auto # how many answers are decoded together; `auto` fits the memory, up to 16 on a CPU and 64 on a GPU, and halves if it runs out
device: auto # `cpu`, `cuda` or `cuda:N`; `auto` is a free GPU if the machine has any
devices: 1 # how many processes on each node share the job; `auto` is every GPU
nodes: 1 # how many machines share the job, under Slurm or `torchrun`
dry_run: false # run nothing, and list the stages, which of them are stored, and the time, memory and disk that the rest would take
estimate_for: null # the GPU that a dry run estimates for, if not this device: `a100`, `a100_40gb`, `h100`, `rtx4090` or `rtx4060`
stop_early: true # decode nothing more of an answer once it has ended, unless trajectories are recorded
validate_marks: true # watermark the calibration prompts' answers too, for `accuracy` and the `val/` figures to tune on
detector: default # one of the watermark's detectors, such as `exact`, `z` or `scan`; `default` is its first, which keeps its false-positive rate under one key
protocol: disjoint # `disjoint` keeps the fine-tuning, reference, calibration and test prompts apart; `paper` tests on fine-tuning prompts, with thresholds from the test set
confidence_digits: null # round trajectories' probabilities to so many digits before scoring, as an API might
confidence_noise: null # add normal noise of this standard deviation to their log-odds, before any rounding
drift: null # overrides under which attribution's test responses alone are decoded, such as `data=code_alpaca`
min_tokens: 0 # watermark experiments drop shorter answers, and count them
human_texts: ${attack.recommended.human_texts} # the most human texts that serve as negatives, in each of the calibration and test parts
metrics: [] # more metrics of the texts, as in `'metrics=[loops,self_bleu]'`
metric: {} # the settings of the metrics that `metrics=` chooses, as `metric.NAME.KEY`

watermark: # every preset accepts these, so that mixed grids compose
  strength: null # trades text quality for detectability; it means what the key that takes `${watermark.strength}` means
  lookahead: 1 # passed to a channel that looks ahead; other presets ignore it, with a notice
  message_bits: null # the size of a multi-bit watermark's message; other watermarks refuse it
  message: null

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
  job_logging: # our own messages and all errors go to stderr and to this file; libraries' other lines only to the file
    root:
      handlers: [file]
    loggers:
      fontTools: {level: WARNING} # it lists every glyph of a PDF
  hydra_logging: # a sweeper's findings are shown; a launcher's list of jobs is not, since each job names itself
    root:
      handlers: []
    loggers:
      hydra_plugins: {handlers: [console]}
      hydra_plugins.hydra_joblib_launcher: {level: WARNING}
      hydra_plugins.hydra_ray_launcher: {level: WARNING}
      hydra_plugins.hydra_submitit_launcher: {level: WARNING}
    handlers:
      console:
        stream: ext://sys.stderr
