#!/bin/sh
# Runs 64-bit ARM's Python under qemu, with these arguments.
set -eu
folder=$PWD/.venv-arm
export PYTHONPATH="$PWD"
# Under qemu, Numba would see the host's processor.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+lse,+fp-armv8
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
exec qemu-aarch64 -L /usr/aarch64-linux-gnu "$folder/python/bin/python" "$@"
