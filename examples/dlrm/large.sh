#!/usr/bin/env bash
# Writes an embedding-heavy DLRM, its training net and eight random batches, to time ranks with.
# usage: examples/dlrm/large.sh DOPPIO NEW_FOLDER [OPTIMIZER]
set -euo pipefail
doppio=$(realpath "$1")
mkdir "$2" "$2/batches"
cd "$2"
tables=12 rows=250000 width=64 batch=1025 ids_per_example=40

# op TYPE INPUTS OUTPUT [ARGUMENT...]
op() {
  local name
  printf 'op { type: "%s" output: "%s"' "$1" "$3"
  for name in $2; do printf ' input: "%s"' "$name"; done
  for name in "${@:4}"; do printf ' arg { name: "%s" %s }' "${name%%=*}" "${name#*=}"; done
  echo ' }'
}

# layer INPUT OUTPUT INPUT_WIDTH OUTPUT_WIDTH
layer() {
  op XavierFill "" "$2_w" "shape=ints: [$4, $3]" >>init.pbtxt
  op ConstantFill "" "$2_b" "shape=ints: $4" >>init.pbtxt
  op FC "$1 $2_w $2_b" "$2"
}

{
  op GaussianFill "" dense "shape=ints: [$batch, 13]"
  op UniformFill "" clicked "shape=ints: [$batch, 1]"
  op ConstantFill "" lengths "shape=ints: $batch" "value=i: $ids_per_example" "dtype=i: 2"
} >data.pbtxt
{
  layer dense bottom 13 $width
  op Relu bottom bottom
  features=bottom
  for ((t = 0; t < tables; ++t)); do
    op UniformIntFill "" ids$t "shape=ints: $((batch * ids_per_example))" "max=i: $((rows - 1))" >>data.pbtxt
    op UniformFill "" table$t "shape=ints: [$rows, $width]" "min=f: -0.01" "max=f: 0.01" >>init.pbtxt
    op SparseLengthsSum "table$t ids$t lengths" pooled$t
    features+=" pooled$t"
  done
  op Concat "$features" vectors "axis=i: 1" "add_axis=i: 1"
  op BatchMatMul "vectors vectors" dots "trans_b=i: 1"
  op Flatten dots flat_dots
  op Concat "bottom flat_dots" interactions "axis=i: 1"
  layer interactions top $((width + (tables + 1) ** 2)) 128
  op Relu top top
  layer top logit 128 1
  op SigmoidCrossEntropyWithLogits "logit clicked" losses
  op AveragedLoss losses loss
} >model.pbtxt

for i in {1..8}; do
  "$doppio" run data.pbtxt --iter="$i" --output='*' --output_file="batches/$i.safetensors"
done
"$doppio" grad model.pbtxt --init_net=init.pbtxt --loss=loss --optimizer="${3:-rowwise_adagrad}" \
  --learning_rate=0.01 --output_net=train.pb
