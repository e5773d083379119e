name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: .ci/run
      - uses: actions/upload-artifact@v6
        with:
          name: tested-wheel
          path: dist/*.whl

  # The very same wheel, from the oldest torch and Python to the newest.
  versions:
    needs: ci
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { torch: 2.10.0, python: "3.10" }
          - { torch: 2.13.0, python: "3.12" }
          - { torch: latest, python: "3.13" }
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v7
        with:
          name: tested-wheel
          path: dist
      - run: make wheel-check OPTIONS="--torch ${{ matrix.torch }} --operators"

  compilers:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        target: [clang-check, arm-check, emulated-test, cuda-check-12.6, cuda-check-13.0]
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.target }}
          packages: clang g++-aarch64-linux-gnu qemu-user
      - run: make ${{ matrix.target }}

  sanitizers:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with:
          cache: sanitize
      - run: make sanitize
