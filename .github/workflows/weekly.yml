# All of what the default CI only samples.
name: Weekly

on:
  schedule:
    - cron: "31 4 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  whole:
    strategy:
      fail-fast: false
      matrix:
        session:
          - card-faults
          - collective-faults
          - fine-tuning
          - graph-faults
          - hook-faults
          - inductor
          - inductor-faults
          - mla
          - mla-faults
          - rehearse
          - releases
          - rocshmem
          - rocshmem-faults
          - rocshmem-matrix
          - sanitizers
          - full-size
          - vllm
        include:
          - session: releases
            arguments: --level standard
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ci/nox -s "$SESSION" -- ${{ matrix.arguments }}
        env:
          SESSION: ${{ matrix.session }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.session }}
          path: results/
          if-no-files-found: ignore
