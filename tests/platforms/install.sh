#!/bin/sh
# Installs another platform's Python in FOLDER/python, with this package's dependencies.
# Usage: install.sh FOLDER CONDA_PLATFORM WHEEL_PLATFORM SITE_PACKAGES [more for `uv pip install`]
set -eu
folder=$1 conda_platform=$2 wheel_platform=$3 site=$1/python/$4
shift 4

rm -rf "$folder"
micromamba create -q -y -p "$PWD/$folder/python" --platform "$conda_platform" -c conda-forge python=3.11
# Unlike pip, uv chooses dependencies for the platform that it is given.
python3 -m venv "$folder/uv"
"$folder/uv/bin/pip" install -q uv==0.14.0
"$folder/uv/bin/uv" pip install -q --target "$site" --only-binary :all: \
    --python-version 3.11 --python-platform "$wheel_platform" -c constraints.txt -r pyproject.toml "$@"
