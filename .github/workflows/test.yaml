name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.stack }} stack
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - stack: oldest
            python: "3.11"
            pins: scvi-tools==1.4.2 anndata==0.12.* mudata==0.3.10
          - stack: newest
            python: "3.x"
            pins: ""
    env:
      OMP_NUM_THREADS: 1
      OPENBLAS_NUM_THREADS: 1
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: pip install -e ".[test,lint,docs]" ${{ matrix.pins }}
      - run: pytest -n 2 --dist loadfile
      - if: matrix.stack == 'oldest'
        run: |
          ruff check .
          ruff format --check .
          mypy src
          sphinx-build -W docs docs/_build
          jupyter execute tutorials/*.ipynb
