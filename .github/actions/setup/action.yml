name: Set up
description: Python, micromamba, ccache and the CPU build of torch, for the make targets
inputs:
  cache:
    description: Names the compiler cache, which jobs that build alike may share
    default: native
  packages:
    description: Further Debian packages
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
    - uses: mamba-org/setup-micromamba@v2
    - uses: actions/cache@v5
      with:
        path: ~/.cache/ccache
        key: ccache-${{ runner.arch }}-${{ inputs.cache }}-${{ hashFiles('csrc/**', 'setup.py', 'torchff/extend/toolchain.py') }}
        restore-keys: ccache-${{ runner.arch }}-${{ inputs.cache }}-
    - if: runner.os == 'Linux'
      shell: bash
      run: |
        sudo apt-get update --quiet
        sudo apt-get install --quiet --yes ccache ${{ inputs.packages }}
        echo "PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu" >> "$GITHUB_ENV"
