#include "doppio/operators/sharding/flow.h"

#include <algorithm>

#include "doppio/core/net.h"
#include "doppio/core/registry.h"
#include "doppio/operators/autograd/tape.h"
#include "doppio/utils/text.h"

namespace doppio::sharding {
namespace {

// Such tensors may be the shapes and orders that decide other tensors' types.
bool IsWorthComputing(const TensorType& type) {
  return !IsFloating(type.dtype) && Product(type.shape) <= 1 << 16;
}

Tensor Zeros(const TensorType& type) {
  static constexpr uint64_t kZero = 0;
  return Tensor::Borrow(&kZero, type.dtype, {}).Expand(type.shape);
}

}  // namespace

Flow::Flow(const NetDef& net, const std::map<std::string, Tensor>& given) {
  Tape tape(net);
  values_.resize(tape.num_values());
  const auto at = [&](Tape::Value value) -> Value& { return values_[static_cast<int>(value)]; };
  for (int i = 0; i < tape.num_values(); ++i) values_[i].name = tape.name(Tape::Value{i});
  for (const std::string& blob : tape.blobs()) at(tape.Latest(blob)).is_last = true;
  for (const Tape::Value input : tape.inputs()) {
    Value& value = at(input);
    inputs_[value.name] = &value;
    value.is_real = given.contains(value.name);
    if (value.is_real) value.sample = given.at(value.name);
  }
  for (const std::string& blob : net.external_output()) {
    DOPPIO_ENFORCE(tape.Has(blob), "the output {} is not a blob of the net{}", Quote(blob),
                   Suggestion(blob, tape.blobs()));
    at(tape.Latest(blob)).is_output = true;
  }
  for (Value& value : values_)
    value.lasts = value.is_output || (value.is_last && Input(value.name));
  for (int op = 0; op < net.op_size(); ++op) {
    Step& step = steps_.emplace_back(Step{&net.op(op), {}, {}});
    for (const Tape::Value input : tape.forward(op).inputs) {
      at(input).readers.push_back(op);
      step.inputs.push_back(&at(input));
    }
    for (const Tape::Value output : tape.forward(op).outputs) {
      at(output).writer = op;
      step.outputs.push_back(&at(output));
    }
    Infer(op);
  }
}

void Flow::Infer(int op) {
  const Step& step = steps_[op];
  NetDef alone;
  (*alone.add_op() = *step.op).set_debug_info(label(op));
  Workspace workspace;
  for (const Value* input : step.inputs) workspace.Feed(input->name, input->sample);
  NetOptions options = RewrittenNetOptions();
  options.device = Device::Cpu();
  Net net(alone, workspace, options);

  const Schema& schema = FindOperator(step.op->type()).schema;
  bool computes = !schema.has_effect();
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Value& input = *step.inputs[i];
    // A given tensor that is not contiguous may stand for one that was too large to compute.
    const bool is_real = input.is_real && input.sample.is_contiguous();
    if (!is_real && schema.inputs().at(i).residence == Residence::kHost) return;
    computes &= is_real;
  }
  const std::map<std::string, TensorType> types = net.CheckTypes();
  computes &=
      types.size() == step.outputs.size() &&
      std::ranges::all_of(types, [](const auto& named) { return IsWorthComputing(named.second); });
  if (computes) net.Run();
  for (const Value* written : step.outputs) {
    Value& output = values_[written - values_.data()];
    output.is_real = computes;
    if (types.contains(output.name))
      output.sample = computes ? workspace.Fetch(output.name) : Zeros(types.at(output.name));
  }
}

std::string Flow::label(int op) const { return OperatorLabel(*steps_[op].op, op); }

const Flow::Value* Flow::Input(const std::string& blob) const {
  const auto found = inputs_.find(blob);
  return found == inputs_.end() ? nullptr : found->second;
}

}  // namespace doppio::sharding
