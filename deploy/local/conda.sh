#!/usr/bin/env bash
# conda.sh NAME PACKAGE...: installs packages from conda-forge into a cache folder, once, and prints that folder.
set -euo pipefail

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/warren/$1
shift
if [ ! -d "$prefix/bin" ]; then
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "conda.sh: micromamba, mamba or conda is needed to install $*" >&2
        exit 1
    fi
    echo "Installing $* in $prefix" >&2
    if ! "$installer" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@" >&2; then
        rm -rf "$prefix"
        exit 1
    fi
fi
echo "$prefix"
