name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # torch's CUDA libraries and the builds need more room than the runner has.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      # The runner has no nvcc, so the tests of the CUDA code are skipped.
      - run: .ci/run
