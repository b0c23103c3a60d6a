#include "doppio/operators/sharding/flow.h"

#include "doppio/core/net.h"
#include "doppio/operators/autograd/tape.h"

namespace doppio::sharding {

Flow::Flow(const NetDef& net, const NetSummary& summary) {
  Tape tape(net);
  values_.resize(tape.num_values());
  const auto at = [&](Tape::Value value) -> Value& { return values_[static_cast<int>(value)]; };
  const auto describe = [&](Tape::Value value, const BlobFacts& facts) {
    at(value).name = tape.name(value);
    at(value).known = facts.type.has_value();
    at(value).type = facts.type.value_or(TensorType());
  };
  for (const Tape::Value input : tape.inputs()) {
    describe(input, summary.before.at(tape.name(input)));
    inputs_[tape.name(input)] = &at(input);
    at(tape.Latest(tape.name(input))).lasts = true;
  }
  for (const std::string& blob : net.external_output()) {
    if (tape.Has(blob)) at(tape.Latest(blob)).is_output = at(tape.Latest(blob)).lasts = true;
  }
  for (int op = 0; op < net.op_size(); ++op) {
    Step& step = steps_.emplace_back(Step{&net.op(op), {}, {}});
    for (const Tape::Value input : tape.forward(op).inputs) {
      at(input).readers.push_back(op);
      step.inputs.push_back(&at(input));
    }
    for (const Tape::Value output : tape.forward(op).outputs) {
      describe(output, summary.ops[op].outputs[step.outputs.size()]);
      at(output).writer = op;
      step.outputs.push_back(&at(output));
    }
  }
}

std::string Flow::label(int op) const { return OperatorLabel(*steps_[op].op, op); }

const Flow::Value* Flow::Input(const std::string& blob) const {
  const auto found = inputs_.find(blob);
  return found == inputs_.end() ? nullptr : found->second;
}

}  // namespace doppio::sharding
