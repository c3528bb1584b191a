# Labelled runners. Each job names its device, so a broken node fails and never falls back.
# Pull requests do not run here: they would put a stranger's code on the node.
name: Hardware

on:
  push:
    branches: [main]
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# The variables keep a job from waiting a day for a runner that does not exist.
jobs:
  npu:
    if: vars.NPU_RUNNER == 'true'
    runs-on: [self-hosted, npu]
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        session: [health, graph, collectives, inductor, hooks, mla]
    env:
      SESSION: ${{ matrix.session }}
      DEVICE: npu
      CARDS: ${{ (matrix.session == 'graph' || matrix.session == 'health') && 'all' || '0' }}
    steps: &steps
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: select
        env:
          BASE: ${{ github.event.before }}
        run: |
          sessions=$(ci/nox -s changed -- --base "$BASE" --list)
          if grep -qx "$SESSION" <<< "$sessions"; then echo "run=true" >> "$GITHUB_OUTPUT"; fi
      - if: steps.select.outputs.run
        run: ci/nox -s "$SESSION" -- --device "$DEVICE" --cards "$CARDS"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.select.outputs.run }}
        with:
          name: results-${{ matrix.session }}
          path: results/

  qualify:
    if: vars.NPU_RUNNER == 'true' && github.event_name != 'push'
    runs-on: [self-hosted, npu]
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: ci/nox -s qualify -- --device npu
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-qualify
          path: results/

  rocm:
    if: vars.ROCM_RUNNER == 'true'
    runs-on: [self-hosted, rocm]
    timeout-minutes: 120
    strategy:
      matrix:
        session: [health, rocshmem]
    env:
      SESSION: ${{ matrix.session }}
      DEVICE: rocm
      CARDS: ${{ matrix.session == 'health' && 'all' || '0' }}
    steps: *steps
