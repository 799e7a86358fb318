#!/bin/bash
# Runs Windows' Python under Wine, with these arguments.
set -euo pipefail
folder=$PWD/.venv-windows
export WINEPREFIX=$folder/wine WINEDEBUG=-all
export WINEPATH="Z:$folder/python;Z:$folder/python/Library/bin" PYTHONPATH="Z:$PWD"
export WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b"  # NumPy aborts on Wine's own C runtime.
export KMP_AFFINITY=disabled  # torch would ask Wine for something that it lacks.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
[ -d "$WINEPREFIX" ] || wine winecfg -v win10
wine "$folder/python/python.exe" "$@" </dev/null 2>&1 | cat  # Its output must be a pipe.
