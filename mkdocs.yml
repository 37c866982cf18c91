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
  - Tasks:
      - Attach it: callback.md
      - Attach it in Hugging Face: huggingface.md
      - Read a warning: advice.md
      - End with a cooldown: cooldown.md
      - Choose the big run: recommend.md
      - Fit a score: metrics.md
      - Plan a sweep: planning.md
      - Tune the rate and decay: hyperparameters.md
      - Import your runs: importing.md
      - Read the report: report.md
      - Work in a notebook: notebooks.md
      - Share a study: stores.md
      - Train on a cluster: clusters.md
      - FAQ: faq.md
  - Methods and measurements:
      - What is counted: units-and-recipes.md
      - Warnings against EarlyStopping: warnings.md
      - Model card: model-card.md
      - The default law: auto.md
      - The published laws: laws.md
      - The papers' figures: reproduction.md
      - Speed: speed.md
  - Reference:
      - Tables and commands: reference.md
      - Python API: api.md
      - Contributing: development.md
