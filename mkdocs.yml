site_name: vecatari
site_description: Atari 2600 games in lockstep behind gymnasium.vector

theme:
  name: material
  font: false # Uses system fonts, so that the site requests nothing from another host.
  features: [content.code.copy, navigation.sections]

nav:
  - Home: index.md
  - Quick start: quickstart.md
  - User guide:
      - options.md
      - presets.md
      - single-env.md
      - games.md
      - snapshots.md
      - evaluation.md
      - wrappers.md
      - cli.md
      - examples.md
  - Other libraries:
      - migrating.md
      - torch.md
      - libraries.md
      - jax.md
      - ray.md
  - Background:
      - performance.md
      - engines.md
      - reliability.md
      - versions.md
  - API reference:
      - api.md
      - api-adapters.md
  - Development:
      - architecture.md
      - testing.md
      - benchmarks.md
      - formats.md

# `mkdocs build --strict` fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # Parses the source without importing it, so the build needs no extras.
            docstring_style: google
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
