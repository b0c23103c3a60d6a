#!/usr/bin/env bash
# check, draw and --plugin.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio examples=$PWD/examples
cd "$TEST_TMPDIR"
dlrm=("$examples/dlrm/model.pbtxt" --init_net="$examples/dlrm/init.pbtxt")

# The summary, with shapes that nothing gave.
prints 'float32 [1, 1]' "$doppio" check "${dlrm[@]}"
"$doppio" check "${dlrm[@]}" | sed -n '/^Inputs/,/^$/p' >inputs
[[ $(grep -c assumed inputs) == 5 ]] || fail "$(cat inputs)"
cat >fc.pbtxt <<'NET'
op { type: "FC" input: ["x", "w", "b"] output: "h" }
op { type: "Shape" input: "h" output: "shape" }
op { type: "Transpose" input: "h" output: "t" }
op { type: "Reshape" input: ["t", "shape"] output: "y" }
NET
fill() { echo "op { type: 'ConstantFill' output: '$1' arg { name: 'shape' ints: [$2] } }"; }
{ fill w 5,3 && fill b 5 && fill x 1; } >init.pbtxt
given=(fc.pbtxt --init_net=init.pbtxt --input=x "--input_dims=7,3" --json)
prints '"outputs":[{"name":"y","dtype":"float32","shape":[7,5]' "$doppio" check "${given[@]}"
prints '"parameters":20.0,"weight_bytes":80.0,"activation_bytes":296.0,"flops":210.0' \
  "$doppio" check "${given[@]}"
prints 'x  float32 [1, 3] (assumed)' "$doppio" check fc.pbtxt --init_net=init.pbtxt
prints 'No problems' "$doppio" check fc.pbtxt --init_net=init.pbtxt --input=x --input_dims=2,3 --input_type=double
{ fill w 1000000,1000000 && fill b 1000000; } >huge.pbtxt
prints '3.64 TiB of weights' "$doppio" check fc.pbtxt --init_net=huge.pbtxt

# Every problem at once, with its line.
cat >bad.pbtxt <<'NET'
external_output: "zz"
op { type: "Rleu" input: "b" output: "r" }

op {
  type: "Scale" input: "b" output: "s"
  arg { name: "scal" f: 2 }
}
op { type: "FC" input: ["w", "w", "w"] output: "h" }
op { type: "Add" input: "h" output: "z" }
NET
! "$doppio" check bad.pbtxt --init_net=init.pbtxt >/dev/null 2>problems || fail "bad.pbtxt passed"
for want in 'bad.pbtxt:2: op 0 (Rleu): there is no operator' 'bad.pbtxt:4: op 1 (Scale)' \
  'bad.pbtxt:8: op 2 (FC)' 'bad.pbtxt:9: op 3 (Add): it has 1 input' 'writes the output "zz"' '5 problems'; do
  prints "$want" cat problems
done

# Drawings.
prints '<b>SparseLengthsSum</b><br/>' "$doppio" draw "${dlrm[@]}"
prints '<b>PackedLayers</b>' "$doppio" draw "${dlrm[@]}" --passes
"$doppio" grad fc.pbtxt --output=y --output_grad=dy --output_net=back.pb >/dev/null
"$doppio" draw back.pb --init_net=init.pbtxt --output_file=back.dot
grep FCGradient back.dot | grep -q dashed || fail "the backward pass is not told apart"
! grep '<b>FC</b>' back.dot | grep -q dashed || fail "the forward pass is dashed"
cat >odd.pbtxt <<'NET'
op { type: "Relu" input: "\"]; evil <b>\\N\033" output: "y" device_option { device_type: 1 device_id: 2 } }
NET
"$doppio" draw odd.pbtxt >odd.dot
prints cuda:2 cat odd.dot
prints ']; evil &#60;b&#62;' cat odd.dot
! grep -qP '\x1b|[^\\]\\N|<b>\x5c' odd.dot || fail "a name is not plain text in: $(cat odd.dot)"
for i in 1 2 3 4 5 6; do echo "op { type: 'Gather' input: ['t$i', 'i$i'] output: 'g$i' }"; done >tables.pbtxt
echo "op { type: 'Sum' input: ['g1', 'g2', 'g3', 'g4', 'g5', 'g6'] output: 'y' }" >>tables.pbtxt
prints '<b>Gather</b> &#215; 6' "$doppio" draw tables.pbtxt
echo kept >picture.svg
refuses Graphviz env PATH=/nonexistent "$doppio" draw fc.pbtxt --output_file=picture.svg
prints kept cat picture.svg
mkdir fake && printf '#!/bin/sh\necho "$@"; /bin/cat\n' >fake/dot && chmod +x fake/dot
env PATH="$PWD/fake" "$doppio" draw fc.pbtxt --output_file=picture.svg
prints $'-Tsvg\ndigraph' cat picture.svg
refuses extension "$doppio" draw fc.pbtxt --output_file=picture.bmp

# Plugins.
refuses 'there is no operator "Softsign"' "$doppio" run "$examples/plugin/softsign.pbtxt"
prints '-0.5  0.75' "$doppio" run "$examples/plugin/softsign.pbtxt" --plugin="$examples/plugin/libsoftsign.so"
refuses 'cannot load the plugin' "$doppio" ops --plugin=absent.so
