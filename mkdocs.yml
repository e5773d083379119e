site_name: torchff
site_description: Fast, differentiable force fields for PyTorch
site_dir: build/site
theme:
  name: readthedocs
  navigation_depth: 3
markdown_extensions:
  - pymdownx.highlight: {use_pygments: false}  # the theme colors the code
  - pymdownx.superfences
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false  # reads the source, and imports nothing
            docstring_section_style: list
            filters: ["!^_", "!^extra_repr$"]
            members_order: [__all__, source]  # a named tuple's fields keep their order
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_labels: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
nav:
  - Home: index.md
  - Getting started:
      - install.md
      - tutorial.md
      - cli.md
      - performance.md
      - limits.md
  - Models:
      - models.md
      - Models from files: files.md
      - tinker.md
      - openmm.md
      - derivatives.md
      - saving.md
      - interop.md
      - cuda.md
  - Terms:
      - terms.md
      - bonded.md
      - nonbonded.md
      - solvent.md
      - polarization.md
      - cmm.md
      - sites.md
  - Dynamics:
      - run.md
      - dynamics.md
  - Fitting:
      - fitting.md
      - fit-parameters.md
      - fit-targets.md
  - ML potentials:
      - Neighbor lists: neighbors.md
      - Electrostatics: electrostatics.md
      - equilibration.md
      - mlmm.md
  - Your own terms:
      - custom.md
      - matching.md
      - extending.md
      - checking.md
      - examples.md
  - Reference:
      - operators.md
      - api/index.md
      - api/torchff.md
      - api/terms.md
      - api/io.md
      - api/md.md
      - api/fit.md
      - api/ml.md
      - api/interop.md
      - api/extend.md
      - api/testing.md
      - api/ops.md
      - api/reference.md
  - Developing:
      - architecture.md
      - one-operator.md
      - dispatcher.md
      - internals.md
      - releasing.md
