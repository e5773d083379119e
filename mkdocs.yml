site_name: torchff
site_description: Fast, differentiable force fields for PyTorch
site_dir: build/site
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - cli.md
  - run.md
  - files.md
  - openmm.md
  - models.md
  - bonded.md
  - nonbonded.md
  - solvent.md
  - polarization.md
  - cmm.md
  - tinker.md
  - sites.md
  - custom.md
  - matching.md
  - derivatives.md
  - fitting.md
  - fit-parameters.md
  - fit-targets.md
  - neighbors.md
  - electrostatics.md
  - equilibration.md
  - mlmm.md
  - dynamics.md
  - saving.md
  - interop.md
  - operators.md
  - cuda.md
  - performance.md
  - architecture.md
  - releasing.md
