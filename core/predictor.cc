#include "doppio/core/predictor.h"

#include <algorithm>
#include <thread>
#include <unordered_map>

#include "doppio/core/passes.h"
#include "doppio/core/registry.h"
#include "doppio/core/streams.h"
#include "doppio/core/uploader.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

NamedTensors BlobsOf(const Workspace& workspace) {
  NamedTensors blobs;
  for (const std::string& name : workspace.Blobs()) blobs.emplace_back(name, workspace.Fetch(name));
  return blobs;
}

void CopyInto(Tensor& to, const Tensor& from, Device device) {
  to.Resize(from.dtype(), from.shape(), device);
  to.CopyFrom(from);
}

}  // namespace

class Predictor::Instance {
 public:
  explicit Instance(const Predictor& owner)
      : workspace_(&owner.weights_), net_(*owner.net_, workspace_, owner.options_) {
    const std::map<std::string, int> writers = net_.LastWriters();
    std::unordered_map<std::string, Device> read;
    for (const Net::Input& input : net_.inputs()) read[input.name] = input.device;
    for (const std::string& name : owner.inputs_) {
      const bool is_output = std::ranges::contains(owner.outputs_, name) && !writers.contains(name);
      const bool needed = read.contains(name) || is_output;
      slot_of_.emplace(name, inputs_.size());
      inputs_.push_back({name, needed ? &workspace_.CreateBlob(name).mutable_tensor() : nullptr,
                         read.contains(name) ? read[name] : Device::Cpu(), writers.contains(name)});
      num_needed_ += needed;
    }
    for (const std::string& name : owner.outputs_) {
      const bool is_own = writers.contains(name) && !read.contains(name) &&
                          !owner.weights_.HasBlob(name) && !net_.MayBeView(name) &&
                          net_.device(writers.at(name)).is_cpu() &&
                          owner.output_device_.value_or(Device::Cpu()).is_cpu();
      outputs_.push_back({&workspace_.CreateBlob(name).mutable_tensor(), is_own});
    }
    net_.MarkConstants([&](const std::string& name) {
      return owner.weights_.HasBlob(name) && !writers.contains(name);
    });
    for (const std::string& name : owner.state_)
      state_.push_back(&owner.weights_.CreateBlob(name).mutable_tensor());
    if (net_.uses_gpus()) streams.emplace();
  }
  ~Instance() { delete next.load(); }

  Net& net() { return net_; }
  Workspace& workspace() { return workspace_; }

  // Another thread may be reading what State() gave it, and let go at any time. Seeing a count of
  // one does not put its reads before this call's writes, but changing the count does.
  void OwnState() {
    for (Tensor* weight : state_)
      *weight = weight->is_exclusive() ? Tensor(*weight) : weight->Clone();
  }

  void Feed(const NamedTensors& given) {
    ++call_;
    if (streams) uploader_.Begin();
    hints_.resize(given.size());
    int fed = 0;
    for (size_t i = 0; i < given.size(); ++i) {
      const auto& [name, tensor] = given[i];
      // Callers mostly keep their order, so the name is only compared.
      if (hints_[i] >= inputs_.size() || inputs_[hints_[i]].name != name) hints_[i] = Find(name);
      Input& input = inputs_[hints_[i]];
      DOPPIO_ENFORCE(std::exchange(input.call, call_) != call_, "the input {} is given twice",
                     Quote(name));
      if (!input.blob) continue;
      DOPPIO_ENFORCE(tensor.defined(), "the input {} is undefined", Quote(name));
      ++fed;
      input.lent = !input.is_written && (tensor.device() == input.device || input.device.is_cpu());
      if (input.lent) {
        *input.blob = tensor;
      } else if (!input.is_written && tensor.device().is_cpu()) {
        uploader_.Add(hints_[i], tensor, input.device, *input.blob);
      } else {
        CopyInto(*input.blob, tensor, input.device);
      }
    }
    for (size_t i = 0; fed != num_needed_ && i < inputs_.size(); ++i) {
      DOPPIO_ENFORCE(!inputs_[i].blob || inputs_[i].call == call_, "the input {} is missing",
                     Quote(inputs_[i].name));
    }
    if (streams) uploader_.Send();
  }

  // The net writes straight into the caller's tensors, which are its blobs during the call.
  void TradeOutputs(std::vector<Tensor>& outputs) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].is_own) std::swap(*outputs_[i].blob, outputs[i]);
    }
  }

  void CopyOtherOutputs(std::vector<Tensor>& outputs, std::optional<Device> device) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& blob = *outputs_[i].blob;
      if (!outputs_[i].is_own) CopyInto(outputs[i], blob, device.value_or(blob.device()));
    }
  }

  void LetGoOfInputs() {
    net_.DropViews();
    for (Input& input : inputs_) {
      if (std::exchange(input.lent, false)) input.blob->Clear();
    }
  }

  // For life, since its graphs use the workspaces that libraries keep for a stream.
  std::optional<Streams> streams;
  std::atomic<Instance*> next = nullptr;
  // A thread comes back to the buffers that are in its cache.
  std::atomic<std::thread::id> last_caller;
  alignas(64) std::atomic_flag busy;

 private:
  struct Input {
    std::string name;
    Tensor* blob;  // null if nothing reads it
    Device device;
    bool is_written;
    bool lent = false;
    uint64_t call = 0;  // the last that gave it
  };
  struct Output {
    Tensor* blob;
    bool is_own;  // and not an input, a weight or a view, nor on a GPU, where its address must stay
  };

  size_t Find(const std::string& name) const {
    const auto found = slot_of_.find(name);
    if (found != slot_of_.end()) return found->second;
    std::vector<std::string> names(inputs_.size());
    std::ranges::transform(inputs_, names.begin(), &Input::name);
    Fail("{} is not one of the inputs{}", Quote(name), Suggestion(name, names));
  }

  Workspace workspace_;
  Net net_;
  Uploader uploader_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Tensor*> state_;
  std::unordered_map<std::string, size_t> slot_of_;
  std::vector<size_t> hints_;
  int num_needed_ = 0;
  uint64_t call_ = 0;
};

NamedTensors RunInitNet(const NetDef& init, const NetOptions& options) {
  Workspace workspace;
  workspace.RunNetOnce(init, options);
  return BlobsOf(workspace);
}

Predictor::Predictor(const NetDef& net, NamedTensors weights,
                     const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const PredictorOptions& options)
    : options_(RewrittenNetOptions()),
      output_device_(options.output_device),
      inputs_(inputs),
      outputs_(outputs) {
  if (output_device_) RequireDevice(*output_device_);
  const std::set<std::string> fed(inputs.begin(), inputs.end());
  Program program = {net, {outputs.begin(), outputs.end()}, {}, fed};
  DOPPIO_ENFORCE(fed.size() == inputs.size() && program.kept.size() == outputs.size(),
                 "an input or an output is named twice");
  for (auto& [name, tensor] : weights) {
    DOPPIO_ENFORCE(tensor.defined(), "the weight {} is undefined", Quote(name));
    if (!fed.contains(name)) program.constants[name] = std::move(tensor);
  }

  // The net as written is what gets validated, placed and named in errors.
  {
    Workspace known;
    for (const std::string& name : inputs) known.CreateBlob(name);
    for (const auto& [name, tensor] : program.constants) known.CreateBlob(name);
    program.net.clear_external_input();
    const Net written(program.net, known, options);
    for (const std::string& name : outputs) {
      DOPPIO_ENFORCE(known.HasBlob(name), "the output {} is not a blob of the net{}", Quote(name),
                     Suggestion(name, known.Blobs()));
    }
    written.Annotate(program.net);
    const std::map<std::string, int> writers = written.LastWriters();
    for (const Net::Input& input : written.inputs()) {
      if (fed.contains(input.name) || !writers.contains(input.name)) continue;
      state_.push_back(input.name);
      program.kept.insert(input.name);
      program.variables.insert(input.name);
      weights_.Feed(input.name, std::move(program.constants[input.name]));
    }
    for (const auto& [name, op] : writers) program.constants.erase(name);
  }

  if (options.optimize) {
    RemoveDeadOperators(program);
    // A net with no inputs would fold away whole, and a timing of it would mean nothing.
    if (!inputs.empty()) FoldConstants(program);
    Fuse(program);
  }
  RemoveDeadConstants(program);
  for (auto& [name, tensor] : program.constants) weights_.Feed(name, std::move(tensor));
  serial_ = !state_.empty();
  for (const OperatorDef& op : program.net.op()) {
    const Schema& schema = FindOperator(op.type()).schema;
    serial_ |= schema.has_effect();
    counts_calls_ |= schema.is_random();
  }
  counts_calls_ |= serial_;
  options_.db_folder = options.db_folder;
  options_.replays = options.optimize;
  // A net that trains keeps its blobs apart, so that VisitBlobs can tell where a NaN began.
  if (options.optimize && !serial_) options_.kept_blobs = outputs;
  program.net.mutable_external_input()->Assign(inputs.begin(), inputs.end());
  net_ = std::make_unique<NetDef>(std::move(program.net));

  first_ = std::make_unique<Instance>(*this);
  for (const Net::Input& input : first_->net().inputs()) {
    if (fed.contains(input.name)) {
      needed_inputs_.push_back(input);
    } else {
      weights_.Feed(input.name, weights_.Fetch(input.name).To(input.device).Contiguous());
    }
  }
}

Predictor::~Predictor() = default;

Predictor::Instance& Predictor::Claim() const {
  const std::thread::id caller = std::this_thread::get_id();
  for (const bool only_own : {true, false}) {
    for (Instance* at = first_.get(); at; at = at->next.load(std::memory_order_acquire)) {
      if (only_own && at->last_caller.load(std::memory_order_relaxed) != caller) continue;
      if (at->busy.test_and_set(std::memory_order_acquire)) continue;
      if (!only_own) at->last_caller.store(caller, std::memory_order_relaxed);
      return *at;
    }
  }
  auto* made = new Instance(*this);
  made->busy.test_and_set();
  made->last_caller = caller;
  Instance* rest = first_->next;
  do {
    made->next = rest;
  } while (!first_->next.compare_exchange_weak(rest, made));
  return *made;
}

void Predictor::Call(const NamedTensors& inputs, std::vector<Tensor>& outputs,
                     std::vector<OperatorProfile>* profile) const {
  std::unique_lock turn(turn_, std::defer_lock);
  if (serial_) turn.lock();
  const auto release = [](Instance* used) {
    used->LetGoOfInputs();
    used->busy.clear(std::memory_order_release);
  };
  const std::unique_ptr<Instance, decltype(release)> instance(&Claim(), release);
  std::optional<Streams::Scope> streams;
  if (instance->streams) streams.emplace(*instance->streams);
  instance->Feed(inputs);
  instance->OwnState();
  outputs.resize(outputs_.size());
  Net& net = instance->net();
  if (counts_calls_) net.set_iteration(serial_ ? iteration_.load() : iteration_++);
  instance->TradeOutputs(outputs);
  const auto copy_outputs = [&] { instance->CopyOtherOutputs(outputs, output_device_); };
  try {
    if (profile) {
      *profile = net.Profile();
      copy_outputs();
    } else {
      net.Run(copy_outputs);
    }
  } catch (...) {
    instance->TradeOutputs(outputs);  // or the next caller could be handed these
    outputs.clear();
    throw;
  }
  instance->TradeOutputs(outputs);
  if (streams) streams->Wait();
  if (serial_) ++iteration_;
}

void Predictor::Run(const NamedTensors& inputs, std::vector<Tensor>& outputs) const {
  Call(inputs, outputs, nullptr);
}

std::vector<Tensor> Predictor::Run(const NamedTensors& inputs) const {
  std::vector<Tensor> outputs;
  Run(inputs, outputs);
  return outputs;
}

std::vector<OperatorProfile> Predictor::Profile(const NamedTensors& inputs,
                                                std::vector<Tensor>& outputs) const {
  std::vector<OperatorProfile> profile;
  Call(inputs, outputs, &profile);
  return profile;
}

NamedTensors Predictor::Weights() const {
  const std::lock_guard turn(turn_);
  return BlobsOf(weights_);
}

NamedTensors Predictor::State() const {
  const std::lock_guard turn(turn_);
  NamedTensors state;
  for (const std::string& name : state_) state.emplace_back(name, weights_.Fetch(name));
  return state;
}

void Predictor::Restore(NamedTensors state, int64_t iteration) {
  const std::lock_guard turn(turn_);
  const std::set<std::string> known(state_.begin(), state_.end());
  for (auto& [name, tensor] : state) {
    DOPPIO_ENFORCE(known.contains(name), "{} is not a weight that the net writes", Quote(name));
    tensor = tensor.To(weights_.FindBlob(name)->tensor().device());
  }
  for (auto& [name, tensor] : state) weights_.Feed(name, std::move(tensor));
  iteration_ = iteration;
}

void Predictor::VisitBlobs(
    FunctionRef<void(const std::string&, const std::string&, const Tensor&)> visit) const {
  if (!serial_) return;
  const std::lock_guard turn(turn_);
  const std::map<std::string, int> last_writers = first_->net().LastWriters();
  std::map<std::string, std::string> writers;
  for (int op = 0; op < net_->op_size(); ++op) {
    for (const std::string& name : net_->op(op).output()) {
      std::string& labels = writers[name];
      labels += (labels.empty() ? "" : " or ") + first_->net().label(op);
      if (last_writers.at(name) == op)
        visit(labels, name, first_->workspace().FindBlob(name)->tensor());
    }
  }
}

}  // namespace doppio
