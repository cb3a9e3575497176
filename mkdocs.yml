site_name: credibly
site_description: Fit, check and compare Bayesian regressions.
# Links name their files, so that the site also opens from disk.
use_directory_urls: false

theme:
  name: material
  font: false
  palette:
    primary: white
    accent: blue
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
extra_css:
  - style.css

nav:
  - Start: index.md
  - Learn:
      - From a trial to a paper: tutorials/paper.md
      - Checking and comparing: tutorials/comparing.md
      - From a naive model to a sound one: tutorials/mending.md
      - Draws, predictions and scores: tutorials/draws.md
      - Coming from R: from-r.md
  - Write a model:
      - Tables and files: tables.md
      - Formulas and priors: formulas.md
      - Families: families.md
      - Smooth curves: curves.md
      - Non-linear formulas: nonlinear.md
      - Many predictors: many-predictors.md
  - Allow for the design:
      - Rows that depend on each other: dependence.md
      - Survival and censoring: survival.md
      - Surveys: surveys.md
      - Missing values: missing-values.md
      - Meta-analysis: meta-analysis.md
  - Check and compare:
      - Checks: checks.md
      - Scores: scores.md
  - Report:
      - Means and effects: effects.md
      - Power, Bayes factors and mediation: questions.md
      - Plot gallery: gallery.md
  - Run and share:
      - Command line and report: command-line.md
      - Saved fits: saving.md
      - Large data and clusters: large-data.md
  - Look up:
      - API: api.md
      - Limits: limits.md
      - The sampler: sampler.md
      - How it is tested: testing.md
      - Speed: speed.md
      - Layers: layers.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_docstring_modules: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            filters: ["!^_", "!^(blocks|printout)$"]
