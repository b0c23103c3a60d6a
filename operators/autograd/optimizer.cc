#include "doppio/operators/autograd/optimizer.h"

#include <cmath>
#include <set>

#include "doppio/core/net.h"
#include "doppio/core/net_writer.h"
#include "doppio/operators/autograd/tape.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

constexpr const char* kLossArgument = "loss";

class UpdateWriter {
 public:
  UpdateWriter(NetDef& net, NetDef& init, const TrainingRequest& request)
      : net_(net), init_(init), optimizer_(request.optimizer) {
    names_.Avoid(net);
    names_.Avoid(init);
    for (const auto& [name, type] : request.weights) names_.Take(name);
    // The rate is in the net and not in its state, so that a run can resume with another.
    // Caffe2's update operators add it, so downhill is negative.
    rate_ = Fill(net_, nullptr, "optimizer_rate", {DataType::kFloat, {1}}, -request.learning_rate);
    if (optimizer_ == Optimizer::kSgd)
      one_ = Fill(net_, nullptr, "optimizer_one", {DataType::kFloat, {1}}, 1);
    if (optimizer_ == Optimizer::kAdam)
      step_ = State(nullptr, "optimizer_step", {DataType::kInt64, {1}});
  }

  void Update(const Gradient& gradient, const TensorType& type, const DeviceOption* device) {
    const std::string& w = gradient.blob;
    const bool sparse = gradient.is_sparse();
    Names step =
        sparse ? Names{gradient.indices, gradient.values, rate_} : Names{gradient.values, rate_};
    Names updated = {w};
    std::string op;
    if (optimizer_ == Optimizer::kSgd) {
      op = sparse ? "ScatterWeightedSum" : "WeightedSum";
      step.insert(step.begin(), one_);
    } else {
      if (sparse) AddUpRepeats(device, step[0], step[1]);
      const bool by_row = sparse && optimizer_ == Optimizer::kRowwiseAdagrad;
      updated.push_back(
          State(device, w + "_moment", {type.dtype, by_row ? type.shape.slice(0, 1) : type.shape}));
      op = by_row ? "RowWiseSparseAdagrad" : sparse ? "SparseAdagrad" : "Adagrad";
    }
    if (optimizer_ == Optimizer::kAdam) {
      updated.push_back(State(device, w + "_second_moment", type));
      step.push_back(step_);
      op = sparse ? "SparseAdam" : "Adam";
    }
    step.insert(step.begin(), updated.begin(), updated.end());
    AddOp(net_, device, op, step, updated);
  }

  void Finish() {
    if (!step_.empty()) AddOp(net_, nullptr, "Iter", {step_}, {step_});
    DeclareInputs(net_, state_);
  }

 private:
  std::string Fill(NetDef& net, const DeviceOption* device, const std::string& stem,
                   const TensorType& type, float value) {
    std::string name = names_.Make(stem);
    GradientBuilder::Args args = {
        {"shape", ArgValue{{type.shape.begin(), type.shape.end()}, {}, {}}}};
    if (type.dtype == DataType::kInt64) {
      args.emplace_back("dtype", TensorProto::INT64);
    } else {
      args.emplace_back("value", value);
    }
    AddOp(net, device, "ConstantFill", {}, {name}, args);
    return name;
  }

  std::string State(const DeviceOption* device, const std::string& stem, const TensorType& type) {
    return state_.emplace_back(Fill(init_, device, stem, type, 0));
  }

  // The square of a sum is not the sum of the squares.
  void AddUpRepeats(const DeviceOption* device, std::string& ids, std::string& rows) {
    const Names unique = {names_.Make(ids + "_unique"), names_.Make(ids + "_position")};
    const std::string summed = names_.Make(rows + "_summed");
    AddOp(net_, device, "Unique", {ids}, unique);
    AddOp(net_, device, "UnsortedSegmentSum", {rows, unique[1]}, {summed});
    ids = unique[0];
    rows = summed;
  }

  NetDef& net_;
  NetDef& init_;
  Optimizer optimizer_;
  FreshNames names_;
  Names state_;
  std::string rate_, one_, step_;
};

// The weights that the request names, or that it may train by default.
Names Trainable(Tape& tape, const TrainingRequest& request) {
  Names known, trainable = request.wrt;
  for (const Tape::Value input : tape.inputs()) {
    const auto weight = request.weights.find(tape.name(input));
    if (weight == request.weights.end()) continue;
    known.push_back(weight->first);
    // A weight that the net writes is its own state, like a counter.
    const bool is_state = tape.Latest(weight->first) != input;
    DOPPIO_ENFORCE(!is_state || !std::ranges::contains(request.wrt, weight->first),
                   "the net overwrites {}, so it cannot also be trained", Quote(weight->first));
    if (request.wrt.empty() && IsFloating(weight->second.dtype) && !is_state)
      trainable.push_back(weight->first);
  }
  const std::set<std::string> is_known(known.begin(), known.end());
  for (const std::string& name : request.wrt) {
    DOPPIO_ENFORCE(is_known.contains(name), "{} is not a weight that the net reads{}", Quote(name),
                   Suggestion(name, known));
  }
  DOPPIO_ENFORCE(!trainable.empty(), "the net reads no weight of floats that it could train");
  return trainable;
}

}  // namespace

Optimizer ParseOptimizer(std::string_view name) {
  const Names names = {"sgd", "adagrad", "rowwise_adagrad", "adam"};
  const auto found = std::ranges::find(names, name);
  DOPPIO_ENFORCE(found != names.end(), "the optimizer {} is not one of {}", Quote(name),
                 Join(names, ", "));
  return static_cast<Optimizer>(found - names.begin());
}

NetDef MakeTrainingNet(const NetDef& forward, const TrainingRequest& request, NetDef& init) {
  DOPPIO_ENFORCE(request.learning_rate > 0 && std::isfinite(request.learning_rate),
                 "the learning rate is {}, and must be positive", request.learning_rate);
  DOPPIO_ENFORCE(!request.loss.empty(), "an optimizer needs a loss");
  Tape tape(forward);
  BackwardNet backward = AddGradients(forward, {.loss = request.loss,
                                                .wrt = Trainable(tape, request),
                                                .only_reachable = request.wrt.empty(),
                                                .dense = request.dense});
  NetDef& net = backward.net;
  NetDef new_init = init;
  UpdateWriter writer(net, new_init, request);
  for (const Gradient& gradient : backward.gradients) {
    const TensorType& type = request.weights.at(gradient.blob);
    DOPPIO_ENFORCE(type.dtype == DataType::kFloat,
                   "the weight {} is {}, and the optimizers update float32", Quote(gradient.blob),
                   type.dtype);
    writer.Update(gradient, type, tape.device(tape.Latest(gradient.blob)));
  }
  writer.Finish();
  net.clear_external_output();
  net.add_external_output(request.loss);
  Argument& loss = *net.add_arg();
  loss.set_name(kLossArgument);
  loss.set_s(request.loss);
  init = std::move(new_init);
  return std::move(net);
}

std::map<std::string, TensorType> WeightTypes(const NetDef& init, NetOptions options) {
  options.device = Device::Cpu();
  Workspace workspace;
  Net& net = workspace.CreateNet(init, options);
  std::map<std::string, TensorType> types = net.CheckTypes();
  const bool loads = std::ranges::contains(init.op(), "Load", &OperatorDef::type);
  if (!loads && types.size() == net.LastWriters().size()) return types;
  net.Run();
  for (const std::string& name : workspace.Blobs()) types[name] = workspace.Fetch(name).type();
  return types;
}

std::string LossOf(const NetDef& net) {
  const auto arg = std::ranges::find(net.arg(), kLossArgument, &Argument::name);
  return arg == net.arg().end() ? "" : arg->s();
}

}  // namespace doppio
