#!/usr/bin/env bash
# usage: pack.sh CONDA_ENV ARCHIVE [FILE PATH_IN_ARCHIVE]...
set -euo pipefail
# shellcheck source=tools/package/relocate.sh
source "$(dirname "$0")/relocate.sh"
env=$1 archive=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/doppio
while (($#)); do
  install -D -m "$([[ $2 == *.sh ]] && echo 755 || echo 644)" "$1" "$root/$2"
  shift 2
done
chmod 755 "$root"/bin/* "$root"/lib/*.so

# The package has no headers of protobuf, and so none that need them.
grep -rl '\.pb\.h"' "$root/include" | xargs -d '\n' rm
relocate "$env" "$root"

# Which conda-forge package each bundled library comes from, and under which licence.
for library in "$root"/lib/*.so*; do
  grep -lF "\"lib/${library##*/}\"" "$env"/conda-meta/*.json || true
done | sort -u | while read -r record; do
  echo "$(basename "$record" .json): $(sed -n 's/^ *"license": "\(.*\)",$/\1/p' "$record")"
done >"$root/share/doppio/docs/bundled-libraries.txt"

tar -C "$stage" --sort=name --mtime=2027-01-01 --owner=0 --group=0 -cf - doppio | gzip -n -3 >"$archive"
