site_name: riskdsl
# The README is the front page, and the manual links to the examples.
docs_dir: .
site_dir: build/site
strict: true
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/docs/
  !/examples/
  !/grammar/
  !/assets/
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            filters: ["!^_"]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Start: README.md
  - Guides:
      - docs/guides/clinical-score.md
      - docs/guides/credit-scorecard.md
      - docs/guides/fair-screening.md
      - examples/README.md
  - Reference:
      - docs/language.md
      - docs/commands.md
      - docs/page.md
      - docs/scorecards.md
      - docs/survival.md
      - docs/validation.md
      - docs/study.md
      - docs/exports.md
      - docs/limits.md
      - docs/errors.md
      - CHANGELOG.md
  - Python:
      - docs/api.md
      - docs/api-reference.md
  - How it works:
      - docs/mathematics.md
      - docs/solvers.md
      - docs/format.md
      - docs/benchmarks.md
      - docs/architecture.md
