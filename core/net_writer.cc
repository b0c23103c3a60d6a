#include "doppio/core/net_writer.h"

#include <algorithm>

#include "doppio/core/registry.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// Caffe2 reads a scalar only from a scalar field, and a list only from a list.
void SetValue(Argument& arg, const ArgValue& value, bool is_list) {
  if (is_list) {
    arg.mutable_ints()->Add(value.ints.begin(), value.ints.end());
    arg.mutable_floats()->Add(value.floats.begin(), value.floats.end());
    arg.mutable_strings()->Add(value.strings.begin(), value.strings.end());
  } else if (!value.ints.empty()) {
    arg.set_i(value.ints[0]);
  } else if (!value.floats.empty()) {
    arg.set_f(value.floats[0]);
  } else if (!value.strings.empty()) {
    arg.set_s(value.strings[0]);
  }
}

bool IsList(const Schema& schema, const std::string& name, const ArgValue& value) {
  const auto arg = std::ranges::find(schema.args(), name, &Schema::Arg::name);
  if (arg == schema.args().end()) {
    Names names(schema.args().size());
    std::ranges::transform(schema.args(), names.begin(), &Schema::Arg::name);
    Fail("there is no argument {}{}", Quote(name), Suggestion(name, names));
  }
  // Several values for a scalar are kept, for the net to refuse.
  return arg->type == ArgType::kInts || arg->type == ArgType::kFloats ||
         arg->type == ArgType::kStrings ||
         value.ints.size() + value.floats.size() + value.strings.size() > 1;
}

}  // namespace

OperatorDef& AddOp(NetDef& net, const DeviceOption* device, const std::string& type,
                   const Names& inputs, const Names& outputs, const GradientBuilder::Args& args) {
  const Schema& schema = FindOperator(type).schema;
  OperatorDef& op = *net.add_op();
  op.set_type(type);
  op.mutable_input()->Add(inputs.begin(), inputs.end());
  op.mutable_output()->Add(outputs.begin(), outputs.end());
  if (device) *op.mutable_device_option() = *device;
  for (const auto& [name, value] : args) {
    Argument& arg = *op.add_arg();
    arg.set_name(name);
    SetValue(arg, value, IsList(schema, name, value));
  }
  return op;
}

const DeviceOption* DeviceOf(const OperatorDef& op) {
  return op.has_device_option() ? &op.device_option() : nullptr;
}

Device SavedDevice(const DeviceOption& option) {
  if (option.device_type() != PROTO_CUDA) return Device::Cpu();
  const int id = option.has_cuda_gpu_id() ? option.cuda_gpu_id() : option.device_id();
  DOPPIO_ENFORCE(id >= 0 && id <= UINT8_MAX, "it is placed on cuda:{}, which no machine has", id);
  return Device::Cuda(id);
}

void Place(OperatorDef& op, Device device) {
  DeviceOption& option = *op.mutable_device_option();
  option.set_device_type(device.is_cpu() ? PROTO_CPU : PROTO_CUDA);
  option.set_device_id(device.index);
  option.clear_cuda_gpu_id();
}

Names InputsOf(const NetDef& net) {
  Names inputs;
  std::unordered_set<std::string_view> seen;
  for (const OperatorDef& op : net.op()) {
    for (const std::string& name : op.input()) {
      if (seen.insert(name).second) inputs.push_back(name);
    }
    seen.insert(op.output().begin(), op.output().end());
  }
  return inputs;
}

void DeclareInputs(NetDef& net, const Names& names) {
  if (net.external_input().empty()) return;
  std::unordered_set<std::string> declared(net.external_input().begin(),
                                           net.external_input().end());
  for (const std::string& name : names) {
    if (declared.insert(name).second) net.add_external_input(name);
  }
}

void FreshNames::Avoid(const NetDef& net) {
  taken_.insert(net.external_input().begin(), net.external_input().end());
  for (const OperatorDef& op : net.op()) {
    taken_.insert(op.input().begin(), op.input().end());
    taken_.insert(op.output().begin(), op.output().end());
  }
}

std::string FreshNames::Make(const std::string& stem) {
  std::string name = stem;
  while (!Take(name)) name = Format("{}_{}", stem, ++last_number_[stem]);
  return name;
}

}  // namespace doppio
