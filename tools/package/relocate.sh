# shellcheck shell=bash

# relocate ENV ROOT [RPATH]: makes the programs in ROOT/bin and the libraries in ROOT/lib work in any
# folder, by stripping them and bringing in what they load from the conda environment ENV. RPATH
# names further folders to search.
relocate() {
  local env=$1 root=$2 more=${3:+:$3} file
  mkdir -p "$root/lib"
  LD_LIBRARY_PATH=$root/lib ldd "$root"/bin/* "$root"/lib/*.so* |
    awk -F ' => | \\(0x' -v env="$env/" 'index($2, env) == 1 && !seen[$1]++ {print $2}' |
    xargs -d '\n' install -t "$root/lib"
  for file in "$root"/bin/* "$root"/lib/*.so*; do
    chmod 755 "$file"
    "$env/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded "$file"
    "$env/bin/patchelf" --set-rpath "\$ORIGIN/../lib$more" "$file"
  done
}
