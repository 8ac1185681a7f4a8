# The manual as a web site. `make docs` builds it into site/, and docs/hooks.py adds the reference.
site_name: ovig
site_description: The manual of ovig, a library for lossless online classification.
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, src]
use_directory_urls: false # Links then name .html files, so the site also works from disk.

# The site has the repository's layout, so these paths start at its root.
nav:
  - Home: README.md
  - Tutorials:
      - docs/tutorials/train.md
      - docs/tutorials/sites.md
      - docs/tutorials/erasure.md
      - docs/tutorials/serving.md
  - Guides:
      - docs/concepts.md
      - docs/choosing.md
      - docs/python.md
      - docs/command-line.md
      - docs/files.md
      - docs/judging.md
      - docs/text.md
      - docs/sites.md
      - docs/merging.md
      - docs/erasure.md
      - docs/deploying.md
      - docs/streams.md
      - docs/drift.md
      - docs/compare.md
  - How the models work:
      - docs/mathematics.md
      - docs/gaussian.md
      - docs/lossless.md
      - docs/boosted.md
  - Reference: # docs/hooks.py appends a page for each public name and each command.
      - docs/reference/index.md
  - Evidence:
      - docs/benchmarks.md
      - docs/paper.md
      - docs/baselines.md
  - The project:
      - CHANGELOG.md
      - docs/architecture.md
      - docs/model-file.md
      - docs/contributing.md

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Web fonts would be loaded from another host.
  features: [navigation.tabs, navigation.prune, navigation.footer, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [docs/site.css]
extra:
  # Without a script of this name, the offline plugin would load one from unpkg.com.
  polyfills: [assets/iframe-worker.js]

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # These anchors are the ones that GitHub makes, so one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 1
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
