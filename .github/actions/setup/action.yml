name: Set up
description: Python, micromamba, ccache and the CPU build of torch, for the make targets on Linux
inputs:
  cache:
    description: Names the compiler cache, which jobs that build alike may share
    default: native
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
        key: ccache-${{ inputs.cache }}-${{ hashFiles('csrc/**', 'setup.py') }}
        restore-keys: ccache-${{ inputs.cache }}-
    - shell: bash
      run: |
        sudo apt-get update --quiet
        sudo apt-get install --quiet --yes ccache
        echo "PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu" >> "$GITHUB_ENV"
