name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  all-checks:
    name: Linux x86-64, every check
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      image: python:3.11-bookworm
      options: --privileged # The Ray tests create a network namespace.
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A test reads the released docs.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  suite:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, NumPy ${{ matrix.numpy }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04-arm, python: "3.14", numpy: "2" }
          - { os: macos-15, python: "3.13", numpy: "2" } # Apple silicon.
          - { os: windows-latest, python: "3.13", numpy: "2" }
          - { os: windows-latest, python: "3.10", numpy: "1.26" } # Its default integer has 32 bits.
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test]" "numpy==${{ matrix.numpy }}.*"
      - run: python -m pytest -n auto
