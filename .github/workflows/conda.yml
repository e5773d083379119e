name: Conda

on:
  pull_request:
    paths: [setup.py, pyproject.toml, recipe/**, tools/**, .github/workflows/conda.yml]
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        variant: [cpu, cuda12, cuda13]
    env:
      TORCHFF_HOME: ${{ github.server_url }}/${{ github.repository }}
      TORCHFF_MAINTAINER: ${{ github.repository_owner }}
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: make conda VARIANT=${{ matrix.variant }}
      - uses: actions/upload-artifact@v6
        with:
          name: conda-${{ matrix.variant }}
          path: dist/conda/linux-64/*.conda
