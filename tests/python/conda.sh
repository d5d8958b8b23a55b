#!/bin/bash
# Run the Python tests with conda-forge's newest PyTorch, and the newest Python and NumPy that suit it.
# The first run installs them in the build tree with micromamba, so it needs the network.
#
# usage: conda.sh BUILD-DIR
set -euo pipefail
build=$(realpath "${1:?usage: conda.sh BUILD-DIR}")
export TEST_PYTHON=$build/conda-python/bin/python

if [[ ! -x $TEST_PYTHON ]]; then
    command -v micromamba >/dev/null || { echo "conda.sh: install micromamba first" >&2 && exit 1; }
    micromamba create --yes --quiet --prefix "$build/conda-python" --override-channels \
        --channel conda-forge python-gil numpy 'pytorch-cpu>=2.14' pytest pip setuptools
fi
"$(dirname "$0")/../../tools/run-tests" "$build" -R '^python\.' -LE 'kernel|soak'
