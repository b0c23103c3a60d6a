#include "doppio/operators/autograd/backward.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "doppio/core/argument_parser.h"
#include "doppio/core/net.h"
#include "doppio/core/node.h"
#include "doppio/operators/autograd/tape.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

using Value = Tape::Value;
using Values = Tape::Values;
using enum Schema::Differentiation;

// What is known of a value beyond the tape.
struct Facts {
  // Of a forward value: whether it depends on a wanted blob, and the parts of its gradient so far.
  bool active = false;
  Values dense;
  Values sparse_ids;
  Values sparse_rows;

  // Of a backward value: whether it depends on the loss's own gradient, and if it also depends on
  // one that cannot be computed, why not. A label's is `minor`: nobody expects that one by default.
  bool from_loss = false;
  std::string obstacle;
  bool minor = true;
};

// Walks the net backwards, and is what each operator's maker writes to.
class Generator final : public GradientBuilder {
 public:
  Generator(const NetDef& forward, const GradientRequest& request)
      : forward_(forward), request_(request), tape_(forward) {}

  BackwardNet Generate() {
    const Values wanted = FindWanted();
    for (const Value value : wanted) facts(value).active = true;
    for (op_ = 0; op_ < forward_.op_size(); ++op_) AboutOperator(label(), [&] { MarkActive(); });
    Seed();
    for (op_ = forward_.op_size() - 1; op_ >= 0; --op_)
      AboutOperator(label(), [&] { Differentiate(); });

    BackwardNet backward;
    for (const Value value : wanted) Collect(value, backward.gradients);
    DOPPIO_ENFORCE(!backward.gradients.empty(), "nothing has a gradient{}", WhyNone());
    backward.net = tape_.Write(results_);
    DeclareInputs(backward.net, request_.output_gradients);
    if (backward.net.external_output().empty()) {
      backward.net.mutable_external_output()->Add(outputs_.begin(), outputs_.end());
    }
    for (const auto& [value, name] : results_) backward.net.add_external_output(name);
    return backward;
  }

  const Arguments& args() const override { return args_; }
  int num_inputs() const override { return step().inputs.size(); }
  int num_outputs() const override { return step().outputs.size(); }
  Value X(int i) const override {
    DOPPIO_ENFORCE(i < num_inputs(), "its gradient needs input {}", i);
    return step().inputs[i];
  }
  Value Y(int i) const override {
    DOPPIO_ENFORCE(i < num_outputs(), "its gradient needs output {}", i);
    return step().outputs[i];
  }
  bool HasDY(int i) const override { return i < num_outputs() && HasGradient(Y(i)); }
  bool Wants(int i) const override { return i < num_inputs() && facts(X(i)).active; }

  Value DY(int i) override {
    read_dy_.insert(i);
    return HasDY(i) ? DenseGradient(Y(i)) : Op("FillLike", {Y(i)}, {{"value", 0.0F}});
  }

  Values Emit(const std::string& type, const Values& inputs, int num_outputs,
              const Args& args) override {
    return EmitOn(DeviceOf(forward_.op(op_)), type, inputs, num_outputs, args);
  }

  Args ArgsFor(const std::string& type) const override {
    Args shared;
    for (const Schema::Arg& arg : FindOperator(type).schema.args()) {
      const std::string& name = arg.name;
      if (!std::ranges::contains(schema().args(), name, &Schema::Arg::name) || !args_.Has(name))
        continue;
      const auto copy = [](auto values) { return std::vector(values.begin(), values.end()); };
      shared.emplace_back(name, ArgValue{copy(args_.Ints(name)), copy(args_.Floats(name)),
                                         copy(args_.Strings(name))});
    }
    return shared;
  }

  Value SendBack(int i, Value value) override {
    return EmitOn(tape_.device(X(i)), "AllToOneDevice", {value})[0];
  }

  void SetDX(int i, Value gradient) override {
    if (!Wants(i)) return;
    tape_.Hint(gradient, tape_.name(X(i)) + "_grad");
    facts(X(i)).dense.push_back(gradient);
  }

  void SetSparseDX(int i, Value ids, Value rows) override {
    if (!Wants(i)) return;
    facts(X(i)).sparse_ids.push_back(ids);
    facts(X(i)).sparse_rows.push_back(rows);
  }

  void Refuse(const std::string& reason) override {
    for (int i = 0; i < num_inputs(); ++i) Block(i, reason, false);
  }

  void SetUnsupported(int i) override {
    if (!Wants(i)) return;
    Block(i,
          Format("has no gradient for its {} {}", schema().inputs().at(i).name,
                 Quote(tape_.name(X(i)))),
          true);
  }

 private:
  const Tape::Step& step() const { return tape_.forward(op_); }
  const Schema& schema() const { return FindOperator(forward_.op(op_).type()).schema; }
  std::string label() const { return OperatorLabel(forward_.op(op_), op_); }
  Facts& facts(Value value) const { return facts_[value]; }
  bool HasGradient(Value value) const {
    return !facts(value).dense.empty() || !facts(value).sparse_ids.empty();
  }

  Value Find(const std::string& blob, const char* role) {
    if (!tape_.Has(blob))
      Fail("the {} {} is not in the net{}", role, Quote(blob), Suggestion(blob, tape_.blobs()));
    return tape_.Latest(blob);
  }

  Values FindWanted() {
    if (request_.wrt.empty()) return tape_.inputs();
    std::map<std::string, Value> inputs;
    for (const Value input : tape_.inputs()) inputs[tape_.name(input)] = input;
    Values wanted;
    std::set<std::string> seen;
    for (const std::string& blob : request_.wrt) {
      if (seen.insert(blob).second)
        wanted.push_back(inputs.contains(blob) ? inputs[blob] : Find(blob, "blob"));
    }
    return wanted;
  }

  // Whether a gradient would flow through the operator is found out in Differentiate.
  void MarkActive() {
    RequireCounts(schema(), num_inputs(), num_outputs());
    const bool active =
        std::ranges::any_of(step().inputs, [&](Value x) { return facts(x).active; });
    for (const Value output : step().outputs) facts(output).active |= active;
  }

  void Seed() {
    DOPPIO_ENFORCE(request_.loss.empty() != request_.outputs.empty(),
                   "either a loss is needed, or outputs and their gradients");
    DOPPIO_ENFORCE(request_.outputs.size() == request_.output_gradients.size(),
                   "there are {} outputs, but {} output gradients", request_.outputs.size(),
                   request_.output_gradients.size());
    outputs_ = request_.loss.empty() ? request_.outputs : Names{request_.loss};
    const Names blobs = tape_.blobs();
    forward_blobs_.insert(blobs.begin(), blobs.end());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Value output = Find(outputs_[i], request_.loss.empty() ? "output" : "loss");
      const bool is_fed = request_.loss.empty();
      Value seed = EmitOn(tape_.device(output), "FillLike", {output}, 1,
                          {{"value", is_fed ? 0.0F : 1.0F}})[0];
      // Adding a fed gradient to zeros holds it to the output's type and shape.
      tape_.Hint(seed, outputs_[i] + (is_fed ? "_zeros" : "_grad"));
      if (is_fed)
        seed = EmitOn(tape_.device(output), "Sum",
                      {seed, tape_.Latest(request_.output_gradients[i])})[0];
      tape_.Hint(seed, outputs_[i] + "_grad");
      facts(seed).from_loss = true;
      facts(output).dense.push_back(seed);
    }
  }

  void Differentiate() {
    const auto any = [](int count, const auto& holds) {
      return std::ranges::any_of(std::views::iota(0, count), holds);
    };
    if (!any(num_outputs(), [&](int i) { return HasDY(i); }) ||
        !any(num_inputs(), [&](int i) { return Wants(i); })) {
      return;
    }
    if (schema().differentiation() == kStops) {
      stopped_by_ = label();
      return;
    }
    if (schema().differentiation() != kMaker) return Refuse("has no gradient");
    args_ = ParseArguments(schema(), forward_.op(op_), 0, [](const std::string&) {});
    read_dy_.clear();
    schema().gradient_maker()(*this);
    if (read_dy_.empty()) stopped_by_ = label();
    for (int i = 0; i < num_outputs() && !read_dy_.empty(); ++i) {
      if (HasDY(i) && !read_dy_.contains(i))
        Refuse(Format("has no gradient through its output {}", Quote(tape_.name(Y(i)))));
    }
  }

  // Gives input i a gradient that stands for the obstacle, and flows on like any other.
  void Block(int i, const std::string& obstacle, bool minor) {
    const Value placeholder = tape_.Placeholder();
    facts(placeholder).obstacle = Format("{} {}", label(), obstacle);
    // What lies behind a label stays minor.
    facts(placeholder).minor =
        minor || std::ranges::none_of(step().outputs, [&](Value y) { return MattersByDefault(y); });
    SetDX(i, placeholder);
  }

  bool MattersByDefault(Value value) const {
    const auto matters = [&](Value part) { return facts(part).from_loss || !facts(part).minor; };
    return std::ranges::any_of(facts(value).dense, matters) ||
           std::ranges::any_of(facts(value).sparse_rows, matters);
  }

  Values EmitOn(const DeviceOption* device, const std::string& type, const Values& inputs,
                int num_outputs = 1, const Args& args = {}) {
    Values outputs = tape_.Emit(device, type, inputs, num_outputs, args);
    Facts merged;
    for (const Value input : inputs) {
      const Facts& known = facts(input);
      merged.from_loss |= known.from_loss;
      if (merged.obstacle.empty() || (merged.minor && !known.minor))
        merged.obstacle = known.obstacle;
      merged.minor &= known.minor;
    }
    for (const Value output : outputs) facts(output) = merged;
    return outputs;
  }

  // Each joins the parts of a gradient into one, which then stands for them.

  void JoinSparse(Value value) {
    Facts& parts = facts(value);
    if (parts.sparse_ids.size() < 2) return;
    const DeviceOption* device = tape_.device(value);
    for (Value& ids : parts.sparse_ids)
      ids = EmitOn(device, "Cast", {ids}, 1, {{"to", TensorProto::INT64}})[0];
    parts.sparse_ids = {EmitOn(device, "Concat", parts.sparse_ids, 2, {{"axis", 0}})[0]};
    parts.sparse_rows = {EmitOn(device, "Concat", parts.sparse_rows, 2, {{"axis", 0}})[0]};
  }

  Value DenseGradient(Value value) {
    JoinSparse(value);
    Facts& parts = facts(value);
    const DeviceOption* device = tape_.device(value);
    if (!parts.sparse_ids.empty()) {
      parts.dense.push_back(
          EmitOn(device, "SparseToDense", {parts.sparse_ids[0], parts.sparse_rows[0], value})[0]);
      parts.sparse_ids = parts.sparse_rows = {};
    }
    if (parts.dense.size() > 1) parts.dense = EmitOn(device, "Sum", parts.dense);
    tape_.Hint(parts.dense[0], tape_.name(value) + "_grad");
    return parts.dense[0];
  }

  void Collect(Value value, std::vector<Gradient>& gradients) {
    const std::string blob = tape_.name(value);
    const bool optional = request_.wrt.empty() || request_.only_reachable;
    if (optional && !MattersByDefault(value)) return;
    DOPPIO_ENFORCE(HasGradient(value), "{} has no gradient{}", Quote(blob), WhyNone());
    Gradient gradient = {blob, blob + "_grad", ""};
    if (request_.dense || !facts(value).dense.empty()) {
      AddResult(blob, DenseGradient(value), gradient.values);
    } else {
      JoinSparse(value);
      gradient = {blob, blob + "_grad_values", blob + "_grad_indices"};
      AddResult(blob, facts(value).sparse_rows[0], gradient.values);
      AddResult(blob, facts(value).sparse_ids[0], gradient.indices);
    }
    gradients.push_back(gradient);
  }

  void AddResult(const std::string& blob, Value value, const std::string& name) {
    DOPPIO_ENFORCE(facts(value).obstacle.empty(), "{}, and {} needs it", facts(value).obstacle,
                   Quote(blob));
    DOPPIO_ENFORCE(!forward_blobs_.contains(name),
                   "the gradient of {} would overwrite the net's own {}", Quote(blob), Quote(name));
    results_.emplace_back(value, name);
  }

  std::string WhyNone() const {
    return stopped_by_.empty() ? Format(": no path of floats leads to {}", Quote(outputs_[0]))
                               : Format(": none flows through {}", stopped_by_);
  }

  const NetDef& forward_;
  const GradientRequest& request_;
  Tape tape_;
  mutable std::map<Value, Facts> facts_;  // a map, so that references to entries last
  Names outputs_;
  std::set<std::string> forward_blobs_;
  std::vector<std::pair<Value, std::string>> results_;
  std::string stopped_by_;

  // Of the operator whose turn it is.
  int op_ = 0;
  Arguments args_;
  std::set<int> read_dy_;
};

}  // namespace

BackwardNet AddGradients(const NetDef& forward, const GradientRequest& request) {
  return Generator(forward, request).Generate();
}

}  // namespace doppio
