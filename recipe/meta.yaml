{% set version = "0.1.0" %}
{% set build = 0 %}

# The solver takes the highest build number that the machine allows: the newest CUDA, else the CPU.
{% if cuda_compiler_version != "None" %}
{% set cuda_major = (cuda_compiler_version | string).split(".")[0] %}
{% set build = build + 100 * (cuda_major | int - 11) %}
{% endif %}

package:
  name: torchff
  version: {{ version }}

source:
  # `make conda` points this at an unpacked sdist, so that no build folder is copied.
  path: {{ environ.get("TORCHFF_SOURCE", "..") }}

build:
  number: {{ build }}
  skip: true  # [win]
  string: cpu_abi3_h{{ PKG_HASH }}_{{ build }}  # [cuda_compiler_version == "None"]
  string: cuda{{ cuda_compiler_version | replace(".", "") }}_abi3_h{{ PKG_HASH }}_{{ build }}  # [cuda_compiler_version != "None"]
  python_version_independent: true
  script: {{ PYTHON }} -m pip install . --no-deps --no-build-isolation -vv
  script_env:
    - TORCHFF_CUDA=0  # [cuda_compiler_version == "None"]
    - TORCHFF_CUDA=1  # [cuda_compiler_version != "None"]
    - TORCH_CUDA_ARCH_LIST={{ cuda_architectures }}  # [cuda_compiler_version != "None"]
  entry_points:
    - torchff = torchff.cli:main
  # The modules use the stable ABIs of both, so they are not tied to the versions that built them.
  ignore_run_exports_from:
    - python
    - pytorch
  missing_dso_whitelist:
    - "*/libtorch_cpu.*"

requirements:
  build:
    - {{ compiler("cxx") }}
    - {{ stdlib("c") }}
    - {{ compiler("cuda") }}  # [cuda_compiler_version != "None"]
    - ninja
  host:
    - python
    - pip
    - setuptools >=77
    # The CUDA kernels need no CUDA build of torch to compile.
    - pytorch 2.13.* cpu*
  run:
    - python >=3.10
    - python-gil
    - numpy >=1.24
    - pytorch >=2.10  # [cuda_compiler_version == "None"]
    - pytorch >=2.10 cuda*  # [cuda_compiler_version != "None"]
    - __cuda >={{ cuda_major }}  # [cuda_compiler_version != "None"]
  run_constrained:
    - openmm >=8.6
    - mdtraj >=1.10
    - safetensors >=0.4
    - filelock >=3.12
    - matplotlib-base >=3.7
    - tqdm >=4.66
    - ase >=3.23

test:
  imports:
    - torchff
    - torchff_amoeba
    - torchff_angle
    - torchff_bond
    - torchff_born
    - torchff_cmm
    - torchff_coulomb
    - torchff_device
    - torchff_dispersion
    - torchff_ewald
    - torchff_frames
    - torchff_md
    - torchff_multipoles
    - torchff_nblist
    - torchff_nonbonded
    - torchff_pme
    - torchff_screened
    - torchff_sites
    - torchff_slater
    - torchff_torsion
    - torchff_valence
    - torchff_vdw
  requires:
    - pip
  source_files:
    - tools/smoke_test.py
  commands:
    - pip check
    - torchff energy
    - python tools/smoke_test.py

about:
  home: {{ environ.get("TORCHFF_HOME", "https://anaconda.org/search?q=torchff") }}
  summary: Fast, differentiable force fields for PyTorch
  description: |
    Native SIMD and CUDA operators for bonded terms, neighbor lists, van der Waals and PME, with
    first and second derivatives for the coordinates, the box and every parameter.
  license: MIT
  license_file: LICENSE

extra:
  recipe-maintainers:
    - {{ environ.get("TORCHFF_MAINTAINER", "torchff") }}
