name: Nightly checks

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  frameworks:
    strategy:
      fail-fast: false
      matrix:
        stages: [workflows site tests, lowest newest windows, generated]
    runs-on: ubuntu-latest
    # The scripts install Debian 12's Darknet, Wine and Chromium, as root.
    container: python:3.11-bookworm
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run ${{ matrix.stages }}
      - name: Keep the generated models that did not agree
        if: failure() && matrix.stages == 'generated'
        uses: actions/upload-artifact@v4
        with:
          name: generated
          path: build/generated
