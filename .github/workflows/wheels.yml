name: Wheels

on:
  pull_request:
    paths:
      - csrc/**
      - setup.py
      - torchff/extend/toolchain.py
      - pyproject.toml
      - MANIFEST.in
      - tools/**
      - .github/workflows/wheels.yml
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
      - id: plan
        run: echo "matrix=$(python3 tools/wheels.py matrix)" >> "$GITHUB_OUTPUT"

  wheel:
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python tools/wheels.py release ${{ matrix.variant }}
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.variant }}-${{ matrix.runner }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: make sdist
      - run: python tools/check_install.py dist/*.tar.gz
      - run: python tools/check_install.py "git+file://$PWD"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-cpu-source
          path: dist/*.tar.gz
