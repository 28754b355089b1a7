#!/usr/bin/env bash
# What can be checked of this folder without a Jetson.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

shellcheck ./*.sh ../run-tests ../.ci/run
for unit in ./*.service; do
    sed "s|/opt/foveate/bin/foveate|$(type -P true)|" "$unit" > "$scratch/$unit"
done
complaints=$(systemd-analyze verify "$scratch"/*.service 2>&1)
[ -z "$complaints" ] || { echo "$complaints"; exit 1; }

for pair in '3.10 12' '3.12 13'; do
    pip install --quiet --dry-run --target "$scratch/unused" --only-binary :all: \
        --python-version "${pair% *}" --platform manylinux2014_aarch64 \
        --platform=manylinux_2_{17,24,26,27,28,31,34,35}_aarch64 \
        --requirement requirements.txt "cuda-bindings==${pair#* }.*"
done
echo 'jetson/ is sound'
