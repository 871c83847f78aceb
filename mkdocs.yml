# The manual's site, which Zensical builds. `make docs` first copies the pages to docs_dir.
site_name: tracemark
site_description: A benchmark for the provenance of diffusion language models
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false # so that the pages also open from the disk; search needs a server
extra_css: [website.css]

theme:
  font: false # the site fetches nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # GitHub's anchors

nav:
  - Home: index.md
  - Overview and install: repository/README.md
  - Tutorial: tutorial.md
  - Experiments:
      - running.md
      - data.md
      - models.md
      - decoding.md
      - fine_tuning.md
      - performance.md
      - scaling.md
      - sweeps.md
      - report.md
  - Watermarks: [watermarks.md, frontier.md, detect.md, tasks.md, corpus.md, dgmark.md]
  - Attribution: [attribution.md]
  - Other kinds of model: [block_causal.md, diffusion_gemma.md]
  - Your own code: [python.md, own_loop.md, api.md, metrics.md]
  - Reference:
      - reference/commands.md
      - reference/config.md
      - reference/python.md
      - reference/methods.md
      - reference/files.md
      - reference/statistics.md
      - reference/glossary.md
  - Results:
      - Summary: results/index.md
      - results/watermarks.md
      - results/racemark.md
      - results/forgery.md
      - results/false_positives.md
      - results/attribution.md
      - results/diffusion_gemma.md
      - results/diffusion_gemma_watermarks.md
      - results/block_causal.md
      - results/performance.md
      - results/statistics.md
      - results/checks.md
  - Contributing:
      - repository/CONTRIBUTING.md
      - architecture.md
      - repository/CHANGELOG.md
