name: Conda

on:
  pull_request:
    paths:
      - setup.py
      - torchff/extend/toolchain.py
      - pyproject.toml
      - recipe/**
      - tools/**
      - .github/workflows/conda.yml
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  package:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, variant: cpu }
          - { runner: ubuntu-24.04, variant: cuda12 }
          - { runner: ubuntu-24.04, variant: cuda13 }
          - { runner: ubuntu-24.04-arm, variant: cpu }
          - { runner: macos-15, variant: cpu }
    env:
      TORCHFF_HOME: ${{ github.server_url }}/${{ github.repository }}
      TORCHFF_MAINTAINER: ${{ github.repository_owner }}
    steps:
      - name: Make room for CUDA's libraries
        if: matrix.variant != 'cpu'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: make conda VARIANT=${{ matrix.variant }}
      - uses: actions/upload-artifact@v6
        with:
          name: conda-${{ matrix.variant }}-${{ matrix.runner }}
          path: dist/conda/*/*.conda
