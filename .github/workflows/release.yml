# Builds the packages for a version's tag, and leaves them in a draft release. It publishes to no index.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: .ci/package
      - name: Install the wheel, and run a task
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install target/packages/*.whl
          test "$("$RUNNER_TEMP/venv/bin/hotplate" run --runner shell 'echo hello')" = hello
      - name: Check that the tag is this version's
        if: github.ref_type == 'tag'
        run: test "$("$RUNNER_TEMP/venv/bin/hotplate" --version)" = "hotplate ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/packages/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      # Each platform's has the same entry package for npm.
      - uses: actions/download-artifact@v5
        with:
          path: artifacts
      - run: |
          mkdir packages
          for platform in artifacts/*; do cp "$platform"/* packages; done
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." packages/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
