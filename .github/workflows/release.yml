# A tag such as npu-graph-tests-v0.1.0 publishes that package as a GitHub release.
name: Release

on:
  push:
    tags: ["*-v[0-9]*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-22.04 # the oldest glibc on offer, for the compiled wheels
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ci/nox -s release -- "${GITHUB_REF_NAME%-v[0-9]*}" --tag "$GITHUB_REF_NAME" --git
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  # Apart from the build, so that no installed dependency ever sees the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: sha256sum --check SHA256SUMS
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" ./* --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "The package's CHANGELOG.md says what changed, and docs/releasing.md how to install."
