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
  - Tutorials:
      - From a trial to a paper: tutorials/paper.md
      - Checking and comparing: tutorials/comparing.md
      - From a naive model to a sound one: tutorials/mending.md
      - Draws, predictions and scores: tutorials/draws.md
  - Guide:
      - Plot gallery: gallery.md
      - Formulas and priors: formulas.md
      - Families: families.md
      - Curves: curves.md
      - Non-linear formulas: nonlinear.md
      - Means and effects: effects.md
      - Many predictors: many-predictors.md
      - Survival and censoring: survival.md
      - Rows that depend on each other: dependence.md
      - Meta-analysis: meta-analysis.md
      - Missing values: missing-values.md
      - Surveys: surveys.md
      - Power, Bayes factors and mediation: questions.md
      - Checks: checks.md
      - The sampler: sampler.md
      - Scores: scores.md
      - Tables and files: tables.md
      - Saved fits: saving.md
      - Large data and clusters: large-data.md
      - Command line and report: command-line.md
      - Coming from R: from-r.md
  - Reference:
      - API: api.md
      - Speed: speed.md
      - Limits: limits.md
      - Layers: layers.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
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
