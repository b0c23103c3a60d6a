#!/usr/bin/env bash
# Everyday mistakes and oversized requests, through the command line.
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
cd "$TEST_TMPDIR"

# fill NAME SHAPE: an operator that makes ones.
fill() {
  echo "op { type: 'ConstantFill' output: '$1' arg { name: 'shape' ints: [$2] } arg { name: 'value' f: 1 } }"
}
# npz FILE NAME SHAPE [NAME SHAPE]
npz() {
  { fill "$2" "$3" && if (($# > 3)); then fill "$4" "$5"; fi; } >make.pbtxt
  "$doppio" run make.pbtxt --output='*' --output_file="$1"
}
echo "op { type: 'Add' input: ['data', 'offset'] output: 'gpu_0/a b:0' }" >net.txt
{ fill data 2 && fill offset 2; } >init.txt
net=(run net.txt --init_net=init.txt)

npz "café, au lait.npz" data 3,2
prints "gpu_0/a b:0: float32 [3, 2]" "$doppio" "${net[@]}" --input_file="café, au lait.npz"
prints "float32 [2]" "$doppio" "${net[@]}" --input=data --input_dims=

refuses "are they swapped?" "$doppio" run init.txt --init_net=net.txt
refuses 'did you mean "--input_file"' "$doppio" "${net[@]}" --inptu_file=x.npz
refuses 'did you mean "--nooptimize"' "$doppio" "${net[@]}" --no_optimize
"$doppio" "${net[@]}" --output-folder -dashed --threads 1 --nooptimize
[[ -d -dashed ]] || fail "a value that starts with a dash was lost"
refuses "a name twice" "$doppio" "${net[@]}" --input=data,data --input_dims="2;2"

# A placeholder of the init net must not hide a misnamed tensor.
npz typo.npz data 2 ofset 2
prints 'the input "ofset"; did you mean "offset"' "$doppio" "${net[@]}" --input_file=typo.npz
prints 'the weight "ofset"; did you mean "offset"' "$doppio" "${net[@]}" --weights=typo.npz
npz other.npz model.offset 2
prints "reads none of the weights" "$doppio" "${net[@]}" --weights=other.npz

# An error in a run names the net and the batch.
mkdir batches
npz batches/1.npz data 2
npz batches/2.npz data 3
refuses "batches/2.npz: net.txt: op 0 (Add)" "$doppio" "${net[@]}" --batches=batches --iter=2

# Names stay short, and stay text.
long=$(printf 'é%.0s' {1..20000})
echo "op { type: 'Relu' input: '$long' output: 'y' }" >long.txt
refuses "éé ... éé" "$doppio" run long.txt
{ fill x 1 && printf '%s\n' "op { type: 'Save' input: 'x' arg { name: 'db' s: '\\033[2J$long' } }"; } >save.txt
refuses '\x1b[2J' "$doppio" run save.txt --output=x

fill huge 1000000,1000000 >huge.txt
refuses "huge.txt: op 0 (ConstantFill): out of memory" "$doppio" run huge.txt
fill huge 4294967296,4294967296 >huge.txt
refuses "too many elements" "$doppio" run huge.txt
{ fill a 200000 && fill b 200000; } >two.txt
refuses "op 1 (ConstantFill): out of memory" "$doppio" run two.txt --output=a,b --max_memory=1M
prints "b: float32" "$doppio" run two.txt --output=a,b --max_memory=1.6MiB
refuses "not a size" "$doppio" run two.txt --max_memory=lots

echo old >kept.npz
refuses "cannot write to the folder" "$doppio" "${net[@]}" --output_file=kept.npz --output_folder=net.txt/out
[[ $(<kept.npz) == old ]] || fail "a failed run has replaced its output"

# The cause is named, and not an input that NumPy happened to make float64.
{ fill table 9,4 && fill w 5,6 && fill b 5; } >layers_init.txt
"$doppio" convert layers_init.txt layers.npz
echo "op { type: 'SparseLengthsSum' input: ['table', 'ids', 'counts'] output: 'pooled' }
  op { type: 'Concat' input: ['pooled', 'dense'] output: 'joined' }
  op { type: 'FC' input: ['joined', 'w', 'b'] output: 'y' }" >layers.txt
layers=(layers.txt --weights=layers.npz)
inputs=("--input=ids,counts,dense" "--input_type=int64;int32;double")
for command in run check; do
  refuses 'needs [N, 7]' "$doppio" $command "${layers[@]}" "${inputs[@]}" "--input_dims=0;1;1,3"
done
prints 'No problems' "$doppio" check "${layers[@]}"
prints 'no file gives "ids" and 2 more' "$doppio" check layers.txt --input_file=layers.npz

# Nothing that is given is lost.
cp layers.npz before.npz
refuses 'will not be overwritten' "$doppio" run "${layers[@]}" --output=b --output_file=./layers.npz
cmp layers.npz before.npz
refuses 'given twice' "$doppio" run "${layers[@]}" --output=b --output=w
refuses 'should not end in .npz' "$doppio" run layers_init.txt --checkpoint=state.npz
mkdir two && cp layers.npz two/1.npz && cp layers.npz two/2.npz
echo "op { type: 'Relu' input: 'b' output: 'y' }" >relu_b.txt
prints 'only the first of the 2 batches' "$doppio" run relu_b.txt --batches=two

# Where to look next.
echo "op { type: 'Relu' input: 'x' outptu: 'y' }" >field.txt
refuses 'did you mean "output"' "$doppio" run field.txt
refuses 'lists them' "$doppio" ops EmbeddingBag
"$doppio" grad --help >help
prints --wrt cat help
! grep -q -e --warmup help || fail "grad's help has a flag of bench"
