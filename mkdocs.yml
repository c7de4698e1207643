site_name: polyharm
theme: readthedocs
nav:
  - Quick start: index.md
  - A simulation study: surrogates.md
  - Uncertainty: uncertainty.md
  - Scattered data: scattered-data.md
  - Tables: tables.md
  - Running on a GPU: backends.md
  - Deploying a model: embedding.md
  - How a fit works: settings.md
  - Saving: saving.md
  - Large data: large-data.md
  - The paper's cascade by hand: training.md
  - Stochastic gradient: stochastic-gradient.md
  - The cascade's mathematics: method.md
  - Testing your numerics: testing.md
  - Benchmarks: benchmarks.md
  - Limits: limits.md
  - API reference: api.md
  - Architecture: architecture.md
  - Changelog: changelog.md
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true
            show_root_heading: true
            show_source: false
            heading_level: 3
            filters: ["!^_", "^__call__$"]
            docstring_options:
              warnings: false
validation:
  anchors: warn
