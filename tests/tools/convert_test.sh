#!/usr/bin/env bash
set -euo pipefail
source tests/tools/expect.sh
doppio=$PWD/tools/doppio
cd "$TEST_TMPDIR"
same() { cmp "$1" "$2" || fail "$1 and $2 differ"; }

# Nets keep the fields that no run reads.
cat >all.pbtxt <<'NET'
name: "né\377t" type: "dag" num_workers: 3 arg { name: "note" strings: ["a", "\000"] }
partition_info { name: "p" device_id: 4 backend_options { backend_name: "b" option { key: "k" val: "v" } } }
op {
  type: "NotOurs" engine: "E" control_input: "c" debug_info: "d" domain: "o" op_version: 7
  device_option { node_name: "n" extra_info: "x" }
  arg { name: "f" floats: [1e-45, 3.4028235e38, -0.0, inf, 0.1] n { op { type: "Inner" } } }
  arg { name: "t" t { double_data: 0.1234567890123456 } qtensors { precision: 8 scale: 1 bias: 0 is_signed: true } }
}
NET
"$doppio" convert all.pbtxt a.pb && "$doppio" convert a.pb b.pbtxt && "$doppio" convert b.pbtxt b.pb
same a.pb b.pb
for field in num_workers backend_name control_input op_version Inner is_signed 0.123456789012345; do
  prints "$field" cat b.pbtxt
done
printf '\xa0\x06\x01' >>a.pb # field 100
"$doppio" convert a.pb c.pb && same a.pb c.pb
refuses 'field number 100' "$doppio" convert a.pb c.pbtxt

# Tensors of every type go round through every format, with the same bits.
{
  echo "op { type: 'UniformFill' output: 'float32' arg { name: 'shape' ints: [2, 9] } arg { name: 'max' f: 99 } }"
  for type in bool uint8 int8 uint16 int16 int32 int64 float16 float64; do
    echo "op { type: 'Cast' input: 'float32' output: '$type' arg { name: 'to' s: '$type' } }"
  done
  echo "op { type: 'Log' input: 'float64' output: 'float64' }"
  echo "op { type: 'ConstantFill' output: 'a/scalar' }"
  echo "op { type: 'ConstantFill' output: 'empty' arg { name: 'shape' ints: [0, 3] } }"
} >init.pbtxt
"$doppio" convert init.pbtxt first.safetensors
last=first.safetensors
for next in t.npz t.pb t.minidb t.pbtxt t.safetensors; do
  "$doppio" convert $last $next
  last=$next
done
same first.safetensors t.safetensors
for type in bfloat16 uint32 uint64; do
  echo "op { type: 'Cast' input: 'float32' output: '$type' arg { name: 'to' s: '$type' } }"
done >>init.pbtxt
"$doppio" convert init.pbtxt wide.safetensors && "$doppio" convert wide.safetensors wide.pb
"$doppio" convert wide.pb again.safetensors && same wide.safetensors again.safetensors

# An exported predictor: its weights, and a record with a MetaNetDef. Each length is below 128.
byte() { printf '%b' "\\x$(printf %02x "$1")"; }
field() { byte $(($1 * 8 + 2)) && byte "$(wc -c <"$2")" && cat "$2"; }
echo "op { type: 'Negative' input: 'float32' output: 'y' }" >predict.pbtxt
"$doppio" convert predict.pbtxt predict.pb
{ printf '\x0a\x10PREDICT_NET_TYPE' && field 2 predict.pb; } >entry
field 2 entry >meta
{ printf '\x12\x0bstd::string' && field 4 meta; } >blob
{
  cat t.minidb && printf '\x0e\0\0\0' && byte "$(wc -c <blob)"
  printf '\0\0\0!!META_NET_DEF' && cat blob
} >model.minidb
prints 'model_init.pb to be its --init_net' "$doppio" convert model.minidb model.pb
same model.pb predict.pb
prints 'y: float32 [2, 9]' "$doppio" run model.pb --init_net=model_init.pb
"$doppio" convert model.minidb model.pbtxt --output_file=weights.safetensors >/dev/null
same weights.safetensors first.safetensors

refuses 'this one reads "float32"' "$doppio" convert predict.pb out.npz
refuses 'extension' "$doppio" convert predict.pb out.onnx
refuses 'will not be overwritten' "$doppio" convert predict.pb predict.pb
refuses 'two files' "$doppio" convert predict.pb
[[ ! -e out.npz && ! -e c.pbtxt ]] || fail "a refusal left a file"
