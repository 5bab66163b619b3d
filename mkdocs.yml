site_name: prevops
site_description: Monitor the true rate behind a classifier's flags.
strict: true
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true

markdown_extensions: [pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]

nav:
  - Start: index.md
  - Concepts: concepts.md
  - Tutorial: tutorial.md
  - Examples:
      - Trust and safety: examples/trust-and-safety.md
      - Fraud: examples/fraud.md
  - How to:
      - how-to/model.md
      - how-to/sources.md
      - how-to/labels.md
      - how-to/alerts.md
      - how-to/deploy.md
      - how-to/reports.md
  - Runbook: runbook.md
  - Reference:
      - reference/python.md
      - reference/config.md
      - reference/commands.md
      - reference/results.md
      - reference/input.md
      - reference/logged-metrics.md
      - reference/store.md
  - Methods:
      - methods/estimation.md
      - methods/drift.md
      - methods/labels.md
      - methods/questions.md
      - methods/references.md
  - Benchmarks: benchmarks.md
  - Project:
      - architecture.md
      - contributing.md
