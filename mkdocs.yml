site_name: scaling-advisor
theme:
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_options: { warnings: false }
nav:
  - Start here: index.md
  - Watch a run:
      - callback.md
      - huggingface.md
      - units-and-recipes.md
      - advice.md
      - cooldown.md
  - Decide what to train:
      - recommend.md
      - hyperparameters.md
      - fine-tuning.md
      - mixtures.md
      - planning.md
      - ray.md
  - Use runs you have:
      - importing.md
      - report.md
      - laws.md
  - Work in a team:
      - stores.md
      - clusters.md
  - Judge the tool:
      - method.md
      - measurements.md
      - model-card.md
  - Look up:
      - faq.md
      - reference.md
      - api.md
      - development.md
