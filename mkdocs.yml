# The manual's site, which Zensical builds. `make docs` first copies the pages to docs_dir.
site_name: tracemark
site_description: A benchmark for the provenance of diffusion language models
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false # so that the pages also open from the disk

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
  - Tutorial: tutorial.md
