#!/usr/bin/env bash
# Runs tools/bazel where no conda program is on PATH, against a stand-in for micromamba.
set -euo pipefail
source tests/tools/expect.sh
wrapper=$PWD/tools/bazel
cd "$TEST_TMPDIR"

mkdir bin
for tool in bash cat chmod curl cut dirname find flock mkdir mv readlink rm sha256sum touch uname; do
  ln -s "$(command -v $tool)" bin/
done
cat >release <<'SCRIPT'
#!/bin/bash
echo made >>"$TEST_TMPDIR/calls"
[[ ! -e $TEST_TMPDIR/offline ]] || { echo "no network" >&2; exit 1; }
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/bin" "$2/share/bazel/install/1"
printf '#!/bin/bash\nprintf "<%%s>" "$@"\n' >"$2/bin/bazel-real"
chmod +x "$2/bin/bazel-real"
SCRIPT
bazel() { PATH=$PWD/bin DOPPIO_CACHE=$PWD/cache DOPPIO_MICROMAMBA_URL=file://$PWD/$1 "$wrapper" "${@:2}"; }

refuses "Could not fetch micromamba" bazel absent version
touch offline
refuses "no network" bazel release version
rm offline
prints "<run><two words>" bazel release run "two words"
prints "<version>" bazel absent version
[[ $(wc -l <calls) == 3 ]] || fail "the two environments were not made exactly once after the failure"

# A conda on PATH is used, and nothing is fetched.
rm -r cache
install release bin/conda
prints "<version>" bazel absent version
