#!/usr/bin/env bash
# Builds examples/workspace, which gets Doppio by a git URL, with a plain Bazel and the system's g++.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
source tests/tools/expect.sh
source tools/build/conda_env.sh
env=$(tools/bazel info output_base >/dev/null && conda_env tools/build/bazel-environment.yml)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

# The files as they are now, committed or not.
git init --quiet --initial-branch=main "$work/doppio"
git ls-files -z --cached --others --exclude-standard |
  tar --null --ignore-failed-read -T - -cf - | tar -C "$work/doppio" -xf -
git -C "$work/doppio" add --all
git -C "$work/doppio" -c user.name=test -c user.email= commit --quiet --message=snapshot

cp -r examples/workspace "$work/app"
cp tools/build/stand_ins.bzl "$work/app"
cd "$work/app"
sed -i "s|DOPPIO_URL|file://$work/doppio|" WORKSPACE
printf '%s\n' 'load("//:stand_ins.bzl", "stand_in_for_rule_sets")' 'stand_in_for_rule_sets()' >>WORKSPACE

bazel() {
  JAVA_HOME=$env/lib/jvm "$env/bin/bazel-real" --batch --output_user_root="$work/out" \
    --install_base="$(echo "$env"/share/bazel/install/*)" "$@"
}
# Unoptimized, it builds in a third of the time.
bazel build --compilation_mode=fastbuild --disk_cache="$cache/disk" //:permute
prints '3 1 2' bazel-bin/permute
! nm -C bazel-bin/permute | grep -q 'doppio::.*Gemm' || fail "it links a family that it did not ask for"
