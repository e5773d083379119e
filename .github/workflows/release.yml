name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: The tag must be the package's version
        run: grep --fixed-strings "\"${GITHUB_REF_NAME#v}\"" torchff/_version.py

  tests:
    needs: version
    uses: ./.github/workflows/tests.yml

  wheels:
    needs: version
    uses: ./.github/workflows/wheels.yml

  conda:
    needs: version
    uses: ./.github/workflows/conda.yml

  pypi:
    needs: [tests, wheels, conda]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-cpu-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  channel:
    needs: [tests, wheels, conda]
    runs-on: ubuntu-24.04
    environment: conda
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: conda-*
          merge-multiple: true
          path: dist
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: upload
          create-args: anaconda-client
      - run: micromamba run --name upload anaconda upload --user "$CHANNEL" dist/*/*.conda
        env:
          CHANNEL: ${{ vars.CONDA_CHANNEL }}
          ANACONDA_API_TOKEN: ${{ secrets.ANACONDA_API_TOKEN }}

  github:
    needs: [tests, wheels, conda]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  # From main, because Pages does not serve a second deployment of one commit that comes from a tag.
  index:
    needs: github
    runs-on: ubuntu-24.04
    permissions:
      actions: write
    steps:
      - run: gh workflow run docs.yml --ref main --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
