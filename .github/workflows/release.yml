name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run lint quick package site
      - name: Check that the tag names this version
        run: test "$(.venv/bin/dragon-onnx --version)" = "dragon-onnx ${GITHUB_REF_NAME#v}"
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: site
