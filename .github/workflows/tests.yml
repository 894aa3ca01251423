name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # The tests read mien's outputs with these programs, and skip where one is missing.
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends ffmpeg libimage-exiftool-perl strace
      - if: runner.os == 'macOS'
        run: brew install ffmpeg exiftool
      - if: runner.os == 'Windows'
        run: choco install --no-progress ffmpeg exiftool
      - run: python run.py demo
      - run: python run.py smoke ${{ matrix.python == '3.11' && '--lowest' || '' }}
      - run: python run.py test
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: python run.py lint
