name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      full:
        description: Also run the long checks
        type: boolean

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: ${{ inputs.full && 360 || 90 }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            pyproject.toml
            constraints.txt
      - name: Keep Verilator and the compiled simulators
        uses: actions/cache@v4
        with:
          path: ~/.cache/iqflow
          key: tools-${{ runner.os }}-${{ hashFiles('constraints.txt', 'iqflow/common/tools.py') }}
      - name: Install Icarus and ABC (the runner has Chrome already)
        run: sudo apt-get update -qq && sudo apt-get install -qq -y iverilog berkeley-abc
      - run: ./test ${{ inputs.full && '--full' || '' }}
