# The studies behind the manual's tables. Each job is `tracemark run -m`, with its study's `shared` overrides first.
# `pinned` overrides are settings that the kept results had by default. A kept run's overrides are spelt as this
# version takes them, so that they still give its results.
first_run:
  key: tracemark public demo key
  shared: experiment=quickstart
  jobs: [""]

# The README's picture. Each replicate has its own seed, keys and random draw of prompts.
curves:
  shared: >-
    experiment=watermark_frontier scale=cpu data=c4 mode=dual length.tokens=128 length.block=16 decoding.eos=ban
    data.limit=16 detector=exact experiment.temperatures=[0.5] experiment.budgets=1.25 experiment.added_strengths=0
    experiment.watermarks='racemark,eth,dgmark,unigram,bands,synthid'
    experiment.strengths.order=[1,null] experiment.strengths.bias=[1,2] +experiment.strengths.eth=[1,2,3]
    +experiment.strengths.racemark=[null,0.45] +experiment.strengths.bands=[1,2] +experiment.strengths.synthid=[30]
    experiment.grid.attack=["attack=none","attack=delete attack.rate=0.3"]
  jobs: &replicates
    - seed=0 data.seed=0 key_index=0
    - seed=1 data.seed=1 key_index=16

# The same texts, at each watermark's strongest strength whose perplexity ratio over both replicates is within 1.25.
budget:
  shared: >-
    experiment=watermark scale=cpu model=modernbert data=c4 mode=dual length.tokens=128 length.block=16 decoding.eos=ban
    decoding.temperature=0.5 data.limit=16 data.calibration_limit=0 keys=16 human_texts=0 detector=exact
    +experiment.grid.watermark=["watermark=racemark watermark.strength=0.45","watermark=eth,unigram watermark.strength=2","watermark=dgmark,bands watermark.strength=1","watermark=synthid"]
    +experiment.grid.attack=["attack=none","attack=delete attack.rate=0.3","attack=shuffle","attack=paraphrase attack.path=HuggingFaceTB/SmolLM2-360M-Instruct attack.growth=1.25"]
  jobs: *replicates

racemark_entropy:
  pinned: detector=exact watermark.rule.pair_weight=0
  shared: >-
    experiment=watermark data=c4 length=t64_b16 decoding.eos=ban watermark=racemark
    data.limit=32 data.calibration_limit=0 keys=32 human_texts=0
  jobs:
    - mode=dual +experiment.grid.heat=["decoding.temperature=1.0,0.5"]
    - mode=dual_parallel

# Its texts are read by benchmarks/race_messages.py and benchmarks/forgery.py.
racemark_texts:
  shared: >-
    experiment=watermark_frontier scale=cpu data=c4 mode=dual length.tokens=128 length.block=16 decoding.eos=ban
    data.limit=48 detector=exact experiment.temperatures=[0.5] experiment.budgets=1.25 experiment.added_strengths=0
    experiment.grid.attack=["attack=none","attack=delete attack.rate=0.3"]
  jobs:
    - watermark=eth experiment.strengths.bias=[2,3]
    - watermark=racemark +experiment.strengths.racemark=[null,0.3,0.45]

racemark_diversity:
  shared: >-
    experiment=watermark data=c4 data.prompt_tokens=16 length.tokens=24 length.block=8 mode=dual
    decoding.eos=ban decoding.temperature=0.5 data.limit=16 data.calibration_limit=0 keys=16 human_texts=0 judge.path=null
    detector=exact watermark=racemark metrics=[self_bleu]
  jobs:
    - watermark.strength=null,0.45 watermark.rule.subkeys=1,64

racemark_task:
  pinned: detector=exact
  shared: >-
    experiment=tasks task=builtin sampling=top3 trainer.val_examples=0 keys=100
    data.calibration_limit=0
  jobs:
    - +experiment.grid.mark=["watermark=racemark watermark.rule.pair_weight=0","watermark=dgmark"]

forgery:
  pinned: detector=exact
  shared: >-
    experiment=watermark_forgery scale=cpu length=t64_b16 length.steps=32 mode=dual decoding.eos=ban
    data.limit=32 data.reference_limit=200 experiment.seen=[200]
  jobs:
    - watermark=racemark watermark.rule.pair_weight=0
    - watermark=eth watermark.strength=3
    - watermark=unigram watermark.strength=1
    - watermark=dgmark watermark.strength=1 length.steps=32,64

# The default detector beside `exact`, on the same texts.
margin:
  shared: >-
    experiment=watermark data=c4 mode=dual length.tokens=128 length.block=16 decoding.eos=ban
    data.limit=32 data.calibration_limit=0 keys=16 human_texts=0 detector=exact,per_key
  jobs:
    - watermark=unigram,dgmark,listmark,tango,pairmark,kgw watermark.strength=1
    - watermark=racemark watermark.rule.pair_weight=0
    - watermark=gumbel
    - watermark=eth watermark.strength=3
    - watermark=pattern_mark watermark.strength=0.5
    - watermark=dmark watermark.strength=0.25 watermark.channel.order_by=biased
    - watermark=racemark watermark.rule.pair_weight=0 attack=paste attack.rate=0.8

# Only the `val/` columns of this study are read, so it decodes next to no test prompts.
attribution_settings:
  shared: >-
    experiment=attribution data=gsm8k length=t16_b8
    trainer.val_examples=0 data.reference_limit=128 data.calibration_limit=64 data.limit=2 +experiment.views=[]
    +experiment.grid.method=["attribution=gta,logistic,kernel"]
  jobs:
    - scenario=cca trainer.save_every_steps=60 trainer.early_share=0.95,0.75 sampling=steady,model
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=ira sampling=steady,model
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=quantised scenario.bits=8,4
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=cca trainer.max_steps=240 trainer.save_every_steps=60 trainer.early_share=0.95,0.75
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=cca model=modernbert trainer=lora trainer.early_share=0.95
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=quantised trainer.max_steps=240 scenario.bits=6
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=quantised trainer.max_steps=240 scenario.bits=5 sampling=model decoding=random
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=cca trainer.max_steps=240 trainer.early_share=0.75 sampling=model decoding=random
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=cca trainer.max_steps=241 trainer.early_share=0.996
      model.dtype=bfloat16 trainer.precision=bf16-mixed
    - scenario=cca model=modernbert trainer=lora trainer.save_every_steps=4 trainer.early_share=0.9

attribution:
  shared: >-
    experiment=attribution data=gsm8k length=t16_b8 model=modernbert trainer=lora scenario=cca trainer.val_examples=0
    trainer.save_every_steps=4 trainer.early_share=0.9 data.calibration_limit=64 data.limit=256 +experiment.views=[]
  jobs:
    - data.reference_limit=128 +experiment.self_controls=[kernel]
      +experiment.grid.method=["attribution=gta,distance,logistic,kernel feature=ddm,filtered,confidence","attribution=logistic,kernel,boosted,perplexity,blackbox,clustering"]
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=8,16,32,64
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=128 confidence_digits=2,1
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=128 confidence_noise=0.1,0.3,1.0
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=128 drift='trainer.max_steps=84'
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=128 drift='data=code_alpaca'
    - +experiment.grid.method=["attribution=gta,kernel"] data.reference_limit=128 drift='sampling=model'

attribution_scenarios:
  shared: >-
    experiment=attribution data=gsm8k length=t16_b8 model=modernbert trainer=lora trainer.val_examples=0
    trainer.save_every_steps=4 data.reference_limit=128 data.calibration_limit=64 data.limit=256 +experiment.views=[]
    +experiment.grid.method=["attribution=gta,distance feature=ddm,filtered,confidence","attribution=logistic,kernel,perplexity,blackbox,clustering"]
  jobs:
    - scenario=ira
    - scenario=cma

attribution_code:
  shared: >-
    experiment=attribution data=code_alpaca length=t16_b8 model=modernbert trainer=lora scenario=cca trainer.val_examples=0
    trainer.save_every_steps=4 trainer.early_share=0.9 data.reference_limit=128 data.calibration_limit=64 data.limit=256
    +experiment.views=[]
  jobs:
    - +experiment.grid.method=["attribution=gta,distance feature=ddm,filtered,confidence","attribution=logistic,kernel,perplexity,blackbox,clustering"]
    - +experiment.grid.method=["attribution=gta,kernel"] drift='data=gsm8k'

# The README's table: attribution_code's pair from two training seeds, on few enough prompts to run replay and likelihood.
attribution_headline:
  shared: >-
    experiment=attribution data=code_alpaca length=t16_b8 model=modernbert trainer=lora scenario=cca trainer.val_examples=0
    trainer.save_every_steps=4 trainer.early_share=0.9 data.reference_limit=32 data.calibration_limit=0 data.limit=48
    +experiment.views=[] +experiment.self_controls=[kernel] +experiment.grid.method=["attribution=gta,kernel,replay,likelihood"]
  jobs:
    - trainer.seed=0,1

false_positives:
  pinned: detector=exact
  shared: experiment=false_positives
  jobs:
    - length.tokens=256

toy_gemma:
  shared: model=toy_gemma length.tokens=20 length.block=20
  jobs:
    - experiment=tasks data.limit=100 data.calibration_limit=0 keys=100 detector=exact
      +experiment.grid.mark=["watermark=unigram,eth watermark.strength=1,4"]

toy_gemma_attribution:
  shared: model=toy_gemma length.tokens=20 length.block=20
  jobs:
    - experiment=attribution data=lookups scenario=cca data.limit=128 data.reference_limit=128 data.calibration_limit=0
      +experiment.views=[] +experiment.self_controls=[kernel] +experiment.grid.method=["attribution=gta,kernel,bag_of_drafts"]

# The usual sampler beside DiffusionGemma's, on the same prompts and keys.
gemma_sampler:
  shared: >-
    experiment=watermark model=distilroberta data=c4 data.prompt_tokens=8 length.tokens=24 length.block=12
    decoding.eos=ban data.limit=8 data.calibration_limit=0 keys=8 human_texts=0 detector=exact
    +experiment.grid.mark=["watermark=eth","watermark=unigram"]
  jobs:
    - +experiment.grid.sampler=["decoding=confidence","decoding=diffusion_gemma decoding.max_denoising_steps=16"]
