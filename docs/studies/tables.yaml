# A cell shows the field `show` of the rows of `study` that have its other settings. Null means that a field is absent.
curves:
  corner: Watermark, and its strength
  each: { study: curves, experiment: strengths, attack: none, pooled: true }
  lines:
    "`eth`, 1": { watermark: eth, strength: 1.0 }
    "`eth`, 2": { watermark: eth, strength: 2.0 }
    "`eth`, 3": { watermark: eth, strength: 3.0 }
    "`racemark`, distortion-free": { watermark: racemark, strength: null }
    "`racemark`, 0.45": { watermark: racemark, strength: 0.45 }
    "`unigram`, 1": { watermark: unigram, strength: 1.0 }
    "`unigram`, 2": { watermark: unigram, strength: 2.0 }
    "`bands`, 1": { watermark: bands, strength: 1.0 }
    "`bands`, 2": { watermark: bands, strength: 2.0 }
    "`synthid`, 30 layers": { watermark: synthid }
    dgMARK, 1: { watermark: dgmark, strength: 1.0 }
    dgMARK, full strength: { watermark: dgmark, strength: null }
  columns:
    Perplexity ratio: { show: ppl_ratio }
    KL: { show: kl, bare: true }
    Change in distinct bigrams: { show: bigram_change }
    TPR: { show: tpr_at_1pct }
    After 30% deletion: { show: tpr_at_1pct, attack: delete }

published:
  corner: Watermark, and the paper's δ
  each: { study: curves, experiment: strengths, attack: none, pooled: true }
  lines:
    "`eth`, 2": { watermark: eth, strength: 1.0, quoted: { tpr: "0.51", ratio: "1.02" } }
    "`eth`, 4": { watermark: eth, strength: 2.0, quoted: { tpr: "0.96", ratio: "1.23" } }
    dgMARK, full strength: { watermark: dgmark, strength: null, quoted: { tpr: "0.93", ratio: "1.29" } }
    "`bands`, 2": { watermark: bands, strength: 1.0, quoted: { tpr: "0.70", ratio: "1.03" } }
    "`bands`, 4": { watermark: bands, strength: 2.0, quoted: { tpr: "0.96", ratio: "1.19" } }
  columns:
    TPR, ours: { show: tpr_at_1pct }
    TPR, published: { show: tpr }
    Perplexity ratio, ours: { show: ppl_ratio }
    Perplexity ratio, published: { show: ratio }

budget:
  corner: TPR
  each: &budget { study: budget, show: tpr_at_1pct, detector: exact, attack: none, pooled: true }
  lines: &budget_lines
    "`unigram`, strength 2": { watermark: unigram }
    "`eth`, strength 2": { watermark: eth }
    "`racemark`, strength 0.45": { watermark: racemark }
    "`bands`, strength 1": { watermark: bands }
    "`synthid`": { watermark: synthid }
    "`dgmark`, strength 1": { watermark: dgmark }
  columns:
    Unedited: {}
    Sentences shuffled: { attack: shuffle }
    30% deleted: { attack: delete }
    Paraphrased: { attack: paraphrase }
    Meaning kept by the paraphrase: { attack: paraphrase, show: meaning_kept }

budget_dgmark:
  corner: dgMARK's AUC
  each: { study: budget, show: auc, watermark: dgmark, pooled: true }
  lines:
    The exact test: { detector: exact }
    "`window`": { detector: window }
  columns:
    Unedited: { attack: none }
    30% deleted: { attack: delete }
    Paraphrased: { attack: paraphrase }

headline_watermarks:
  corner: Watermark
  each: *budget
  lines: *budget_lines
  columns:
    Perplexity ratio: { show: ppl_ratio }
    Distortion: { show: kl, bare: true }
    Share detected: {}
    After 30% deletion: { attack: delete }
    After a paraphrase: { attack: paraphrase }

racemark_pasted:
  corner: Detector
  each: { study: margin, watermark: racemark, attack: paste }
  lines:
    "`per_key`": { detector: per_key }
    "`scan`": { detector: scan }
  columns:
    TPR at 1% FPR: { show: tpr_at_1pct }
    AUC: { show: auc }

racemark_entropy:
  corner: Setting
  each: { study: racemark_entropy, watermark: racemark, detector: exact, mode: dual cache, temperature: 1.0 }
  lines:
    Temperature 1: {}
    Temperature 0.5: { temperature: 0.5 }
  columns:
    TPR at 1% FPR: { show: tpr_at_1pct }
    Perplexity ratio: { show: ppl_ratio }

racemark_diversity:
  corner: Self-BLEU under one key
  each: { study: racemark_diversity, watermark: racemark, show: self_bleu, digits: 3 }
  lines:
    Distortion-free: { strength: null }
    Strength 0.45: { strength: 0.45 }
  columns:
    Unwatermarked: { show: unmarked_self_bleu }
    64 subkeys, the default: { watermark.rule.subkeys: 64 }
    One subkey: { watermark.rule.subkeys: 1 }

racemark_task:
  corner: Preset
  each: { study: racemark_task }
  lines:
    "`racemark`": { watermark: racemark }
    dgMARK: { watermark: dgmark }
  columns:
    TPR at 1% FPR: { show: tpr_at_1pct }
    Accuracy: { show: task_accuracy }
    Change from unwatermarked: { show: task_accuracy_change }

forgery:
  corner: Share detected at 1% FPR
  each: { study: forgery, detector: exact, forger: bias, length.steps: 32, show: accepted_at_1pct }
  lines:
    "`eth`, strength 3": { watermark: eth }
    "`unigram`, strength 1": { watermark: unigram }
    dgMARK, strength 1: { watermark: dgmark }
    The same, one token a step: { watermark: dgmark, length.steps: 64 }
  columns:
    Genuine texts: { show: genuine_accepted_at_1pct }
    Forged by `chain`: { forger: chain }
    Forged by `bias`: {}
    Perplexity of `bias`'s texts: { show: ppl, digits: 0 }
    Rule recovered (AUC): { show: recovery }

attribution_settings:
  corner: AUC on calibration prompts
  each:
    study: attribution_settings
    show: val/auc
    model: distilroberta
    model.dtype: bfloat16
    scenario: cca
    temperature: 0.0
    trainer.max_steps: null
  lines:
    Two training runs: { scenario: ira }
    Two training runs, sampled: { scenario: ira, temperature: 1.0 }
    Steps 80 and 60: { trainer.early_share: 0.75 }
    Steps 80 and 60, sampled: { trainer.early_share: 0.75, temperature: 1.0 }
    Steps 80 and 76: { trainer.early_share: 0.95 }
    Steps 80 and 76, sampled: { trainer.early_share: 0.95, temperature: 1.0 }
    Steps 240 and 180: { trainer.max_steps: 240, trainer.early_share: 0.75 }
    Steps 240 and 180, sampled in random order: { trainer.max_steps: 240, temperature: 1.0 }
    Steps 240 and 228: { trainer.max_steps: 240, trainer.early_share: 0.95 }
    Steps 241 and 240: { trainer.max_steps: 241 }
    A 4-bit copy: { scenario: quantised, scenario.bits: 4 }
    A 5-bit copy of step 240, sampled in random order: { scenario: quantised, trainer.max_steps: 240, temperature: 1.0 }
    A 6-bit copy of step 240: { scenario: quantised, trainer.max_steps: 240, scenario.bits: 6 }
    An 8-bit copy: { scenario: quantised, scenario.bits: 8 }
    ModernBERT with LoRA, steps 80 and 76: { model: modernbert, trainer.early_share: 0.95 }
  columns:
    Text-only baseline: { attribution: bag_of_tokens }
    DDM + GTA: { attribution: gta, control: null }
    "`logistic`": { attribution: logistic }
    "`kernel`": { attribution: kernel }

attribution:
  corner: Scorer
  each: &attribution
    study: attribution
    show: auc
    n_reference: 128
    control: null
    confidence_digits: null
    confidence_noise: null
    drift: null
  lines:
    Text-only baseline: { control: text }
    DDM + GTA: { attribution: gta, feature: ddm }
    GTA on the unmasking order (`blackbox`): { attribution: blackbox }
    "`perplexity`": { attribution: perplexity }
    "`logistic`": { attribution: logistic, feature: summaries }
    "`boosted`": { attribution: boosted }
    "**`kernel`**": { attribution: kernel, feature: summaries }
    "`kernel`, self-control": { attribution: kernel, feature: summaries, control: self, n_reference: 64 }
  columns:
    AUC: { digits: 3 }
    AUC minus the baseline's: { show: auc_over_tokens, digits: 3 }
    Accuracy: { show: accuracy }

attribution_features:
  corner: AUC
  each: *attribution
  lines:
    GTA: { attribution: gta }
    "`distance`": { attribution: distance }
    "`logistic`": { attribution: logistic }
    "`kernel`": { attribution: kernel }
  columns:
    DDM: { feature: ddm }
    Filtered confidence: { feature: filtered }
    Raw confidence: { feature: confidence }
    Summaries: { feature: summaries }

attribution_pairs:
  corner: AUC
  each: *attribution
  lines:
    Text-only baseline: { control: text }
    DDM + GTA: { attribution: gta, feature: ddm }
    GTA on filtered confidence: { attribution: gta, feature: filtered }
    GTA on raw confidence: { attribution: gta, feature: confidence }
    "`distance` on the DDM": { attribution: distance, feature: ddm }
    GTA on the unmasking order: { attribution: blackbox }
    "`perplexity`": { attribution: perplexity }
    "`kernel`": { attribution: kernel, feature: summaries }
    "`kernel` minus the baseline": { attribution: kernel, feature: summaries, show: auc_over_tokens }
  columns:
    Checkpoints, on CodeAlpaca: { study: attribution_code }
    Two training runs, on GSM8K: { study: attribution_scenarios, scenario: ira }
    Two families, on GSM8K: { study: attribution_scenarios, scenario: cma }

attribution_references:
  corner: References per model
  each: *attribution
  lines:
    "8": { n_reference: 8 }
    "16": { n_reference: 16 }
    "32": { n_reference: 32 }
    "64": { n_reference: 64 }
    "128": {}
  columns: &three
    Text-only baseline: { control: text }
    DDM + GTA: { attribution: gta, feature: ddm }
    "`kernel`": { attribution: kernel, feature: summaries }
    "`kernel` minus the baseline": { attribution: kernel, feature: summaries, show: auc_over_tokens }

attribution_defeated:
  corner: AUC
  each: *attribution
  lines:
    No change: {}
    Rounded to 2 digits: { confidence_digits: 2 }
    Rounded to 1 digit: { confidence_digits: 1 }
    Noise of 0.1 in log-odds: { confidence_noise: 0.1 }
    Noise of 0.3: { confidence_noise: 0.3 }
    Noise of 1: { confidence_noise: 1.0 }
    Both fine-tuned 4 steps further: { drift: trainer.max_steps=84 }
  columns: *three

attribution_drift:
  corner: References → test answers
  each: *attribution
  lines:
    GSM8K → GSM8K: {}
    GSM8K → GSM8K, sampled at temperature 1: { drift: sampling=model }
    GSM8K → CodeAlpaca: { drift: data=code_alpaca }
  columns: *three

attribution_code_drift:
  corner: References → test answers
  each: *attribution
  lines:
    CodeAlpaca → CodeAlpaca: { study: attribution_code }
    CodeAlpaca → GSM8K: { study: attribution_code, drift: data=gsm8k }
  columns: *three

headline_attribution:
  corner: Scorer
  each: { study: attribution_headline, show: auc, control: null }
  lines:
    Text-only baseline: { control: text }
    DDM + GTA, from trajectories: { attribution: gta }
    "`kernel`, from trajectories": { attribution: kernel }
    "`replay`, from trajectories and weights": { attribution: replay }
    "`likelihood`, from text and weights": { attribution: likelihood }
  columns:
    AUC, seed 0: { trainer.seed: 0 }
    AUC, seed 1: { trainer.seed: 1 }

first_run:
  corner: Watermark
  each: { study: first_run, show: tpr_at_1pct, detector: per_key, attack: none }
  lines:
    "`unigram`, strength 3": { watermark: unigram }
    "`dgmark`, at full strength": { watermark: dgmark }
  columns:
    Perplexity ratio: { show: ppl_ratio }
    Share of 16 texts detected: {}
    After deleting 30% of the tokens: { attack: delete }

false_positives:
  corner: Presets and detector
  each: { study: false_positives, show: fpr_at_1pct, digits: 3 }
  lines:
    "dgmark, pattern_mark: `exact`": { watermark: dgmark, detector: exact }
    "dgmark, pattern_mark: `z`": { watermark: dgmark, detector: z }
    "listmark: `exact`": { watermark: listmark, detector: exact }
    "listmark: `z`": { watermark: listmark, detector: z }
    "unigram: `exact`": { watermark: unigram, detector: exact }
    "unigram: `z`": { watermark: unigram, detector: z }
    "pairmark, kgw, dmark: `exact`": { watermark: kgw, detector: exact }
    "pairmark, kgw, dmark: `z`": { watermark: kgw, detector: z }
    "eth: `exact`": { watermark: eth, detector: exact }
    "eth: `z`": { watermark: eth, detector: z }
    "tango: `exact`": { watermark: tango, detector: exact }
    "tango: `z`": { watermark: tango, detector: z }
    "gumbel: `exact`": { watermark: gumbel, detector: exact }
    "racemark: `exact`": { watermark: racemark, detector: exact }
  columns:
    C4: { data: c4 }
    C4, worst key: { data: c4, show: worst_key_fpr }
    GSM8K: { data: gsm8k }
    GSM8K, worst key: { data: gsm8k, show: worst_key_fpr }
    CodeAlpaca: { data: code_alpaca }
    CodeAlpaca, worst key: { data: code_alpaca, show: worst_key_fpr }

margin:
  corner: Watermark, and its strength
  each: { study: margin, attack: none, negatives: unmarked }
  lines:
    "`eth`, 3": { watermark: eth }
    "`racemark`, distortion-free": { watermark: racemark }
    "`unigram`, 1": { watermark: unigram }
    "`tango`, 1": { watermark: tango }
    "`gumbel`": { watermark: gumbel }
    "`dgmark`, 1": { watermark: dgmark }
    "`listmark`, 1": { watermark: listmark }
    "`pairmark`, 1": { watermark: pairmark }
    "`pattern_mark`, 0.5": { watermark: pattern_mark }
    "`dmark`, 0.25": { watermark: dmark }
    "`kgw`, 1": { watermark: kgw }
  columns:
    Perplexity ratio: { show: ppl_ratio }
    TPR at 1%, `exact`: { detector: exact, show: tpr_at_1pct }
    At 1%, `per_key`: { detector: per_key, show: tpr_at_1pct }
    At 0.1%, `exact`: { detector: exact, show: tpr_at_0p1pct }
    At 0.1%, `per_key`: { detector: per_key, show: tpr_at_0p1pct }

toy_gemma:
  corner: Watermark, and its strength
  each: { study: toy_gemma }
  lines:
    unwatermarked: { watermark: none }
    "`unigram`, 1": { watermark: unigram, strength: 1.0 }
    "`unigram`, 4": { watermark: unigram, strength: 4.0 }
    "`eth`, 1": { watermark: eth, strength: 1.0 }
    "`eth`, 4": { watermark: eth, strength: 4.0 }
  columns:
    TPR at 1% FPR: { show: tpr_at_1pct }
    AUC: { show: auc }
    Accuracy: { show: task_accuracy }
    Change from unwatermarked: { show: task_accuracy_change }

toy_gemma_attribution:
  corner: Scorer
  each: { study: toy_gemma_attribution, control: null }
  lines:
    Text-only baseline: { control: text }
    DDM + GTA: { attribution: gta }
    "`bag_of_drafts`": { attribution: bag_of_drafts }
    "`kernel`": { attribution: kernel }
    DDM + GTA, self-control: { attribution: gta, control: self }
    "`kernel`, self-control": { attribution: kernel, control: self }
  columns:
    AUC: { show: auc }
    AUC minus the baseline's: { show: auc_over_tokens }

gemma_sampler:
  corner: Preset and sampler
  each: { study: gemma_sampler, detector: exact }
  lines:
    "`eth`, usual": { watermark: eth, sampler: null }
    "`eth`, DiffusionGemma's": { watermark: eth, sampler: diffusion_gemma }
    "`unigram`, usual": { watermark: unigram, sampler: null }
    "`unigram`, DiffusionGemma's": { watermark: unigram, sampler: diffusion_gemma }
  columns:
    TPR at 1% FPR: { show: tpr_at_1pct }
    Perplexity: { show: ppl, digits: 0 }
    Over the same sampler's unwatermarked text: { show: ppl_ratio }
