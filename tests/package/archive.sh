#!/usr/bin/env bash
# Unpacks //:dist elsewhere, and uses it with the system's g++, CMake and pkg-config alone.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
source tests/tools/expect.sh
tools/bazel build //:dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar xzf bazel-bin/doppio.tar.gz -C "$work"
cd "$work" && mv doppio 'moved here'
root="$work/moved here" examples="$work/moved here/share/doppio/examples"
bare() { env -i PATH=/usr/local/bin:/usr/bin:/bin "$@"; }
movies=("$examples/movies.pbtxt" "$examples/movies_init.pbtxt")

# Nothing may come from the checkout or the conda environment.
! bare ldd "$root"/bin/* "$root"/lib/*.so | grep '=>' | grep -vE "=> (/usr)?/lib|=> $root" ||
  fail "those libraries are not in the package"
prints 0.922728 bare "$root/bin/doppio" run "${movies[0]}" --init_net="${movies[1]}"

echo "op { type: 'MaxPool' input: 'x' output: 'y' arg { name: 'kernel' i: 2 } }" >pool.pbtxt
prints '[1, 1, 2, 2]' bare "$root/bin/doppio" run pool.pbtxt --input=x --input_dims=1,1,3,3

for example in embed plugin; do
  bare cmake -S "$examples/$example" -B $example -DCMAKE_PREFIX_PATH="$root" --log-level=ERROR
  bare cmake --build $example --parallel 2
done
prints 0.923 bare embed/serve "${movies[@]}"
prints $'w = 2.00\nb = 1.00' bare embed/train
prints '-0.5  0.75' bare "$root/bin/doppio" run "$examples/plugin/softsign.pbtxt" --plugin=plugin/libsoftsign.so

bare PKG_CONFIG_PATH="$root/lib/pkgconfig" pkg-config --cflags --libs doppio |
  bare xargs g++ "$examples/embed/serve.cc" -o serve
prints 0.923 bare ./serve "${movies[@]}"

mv "$root" doppio
size=$(stat -c %s doppio/lib/libdoppio.so)
loaded=$(ldd doppio/lib/libdoppio.so | awk -v here="$work" 'index($3, here) == 1 {print $3}' | xargs cat | wc -c)
echo "libdoppio.so has $size bytes, and loads $loaded more from the package"
((size < 10000000)) || fail "libdoppio.so is over 10 MB"
