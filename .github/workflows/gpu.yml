name: GPU

# Never for pull requests, which would run a stranger's code on the machine.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    if: vars.HAS_GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: make gpu-check
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: gpu-logs
          path: build/gpu/logs
