#include "doppio/core/net.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <unordered_map>
#include <unordered_set>

#include "doppio/core/argument_parser.h"
#include "doppio/core/blob_lifetimes.h"
#include "doppio/core/net_writer.h"
#include "doppio/core/node.h"
#include "doppio/core/replay.h"
#include "doppio/core/streams.h"
#include "doppio/core/unfused.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// The most checks that a GPU may have pending; a FaultSink can number twice as many.
constexpr int kMaxPendingGuards = 1 << 15;

Device PlacementOf(const DeviceOption& option, const NetOptions& options) {
  if (options.device) return *options.device;
  const int type = option.device_type();
  if (type == PROTO_CPU || type == PROTO_MKLDNN || type == PROTO_IDEEP) return Device::Cpu();
  if (type != PROTO_CUDA) {
    options.warn(Format("the net was saved for device type {}, and runs on the CPU", type));
    return Device::Cpu();
  }
  const int count = CudaDeviceCount();
  if (count == 0) {
    options.warn("the net was saved for a GPU; there is none, so it runs on the CPU");
    return Device::Cpu();
  }
  const Device device = SavedDevice(option);
  DOPPIO_ENFORCE(device.index < count, "it is placed on {}, but the last GPU is cuda:{}", device,
                 count - 1);
  return device;
}

}  // namespace

std::string OperatorLabel(const OperatorDef& op, int index) {
  return Format("op {} ({}{})", index, Escape(op.type()),
                op.name().empty() ? "" : " " + Quote(op.name()));
}

void AboutOperator(const std::string& label, FunctionRef<void()> action) {
  try {
    action();
  } catch (const std::exception& error) {
    Fail("{}: {}", label, error.what());
  }
}

NetOptions RewrittenNetOptions() {
  return {.device = {}, .warn = [](const std::string&) {}, .rewritten = true};
}

Net::Net(const NetDef& def, Workspace& workspace, const NetOptions& options)
    : workspace_(workspace), state_{0, options.db_folder, &workspace} {
  if (options.device) RequireDevice(*options.device);
  std::unordered_set<std::string> warned;
  NetOptions warning_once = options;
  warning_once.warn = [&](const std::string& message) {
    if (!warned.insert(message).second) return;
    if (options.warn) return options.warn(message);
    std::fprintf(stderr, "doppio: warning: %s\n", message.c_str());
  };
  for (int i = 0; i < def.op_size(); ++i) AddNode(def, i, warning_once);
  FindInputs(def);
  Bind(options);
}

Net::~Net() = default;

std::map<std::string, int> Net::LastWriters() const {
  std::map<std::string, int> writers;
  for (int op = 0; op < size(); ++op) {
    for (const std::string& name : nodes_[op]->output_names()) writers[name] = op;
  }
  return writers;
}

const std::string& Net::label(int op) const { return nodes_[op]->label(); }

Device Net::device(int op) const { return nodes_[op]->context().device(); }

void Net::Annotate(NetDef& def) const {
  for (int i = 0; i < size(); ++i) {
    OperatorDef& op = *def.mutable_op(i);
    op.set_debug_info(label(i));
    op.mutable_device_option()->set_random_seed(seeds_[i]);
    Place(op, device(i));
  }
}

void Net::AddNode(const NetDef& def, int index, const NetOptions& options) {
  const OperatorDef& op = def.op(index);
  const std::string label = options.rewritten ? op.debug_info() : OperatorLabel(op, index);
  const auto unfused = std::ranges::find(op.arg(), kUnfusedArgument, &Argument::name);
  unfused_.push_back(options.rewritten && unfused != op.arg().end() && unfused->has_n()
                         ? std::make_unique<Unfused>(unfused->n())
                         : nullptr);
  AboutOperator(label, [&] {
    const OperatorEntry& entry = FindOperator(op.type());
    DOPPIO_ENFORCE(options.rewritten || !entry.schema.is_internal(),
                   "it is internal to Doppio's optimizer");
    const Device device =
        PlacementOf(op.has_device_option() ? op.device_option() : def.device_option(), options);
    uint32_t seed =
        (op.device_option().has_random_seed() ? op.device_option() : def.device_option())
            .random_seed();
    // Seeds are mixed with the outputs' names, so those who share the names need different ones.
    if (entry.schema.is_random() && !options.rewritten)
      seed += 0x9e3779b9 * draws_into_[op.output().empty() ? "" : op.output(0)]++;
    seeds_.push_back(seed);
    nodes_.push_back(std::make_unique<Node>(label, entry,
                                            ParseArguments(entry.schema, op, seed, options.warn),
                                            std::vector(op.input().begin(), op.input().end()),
                                            std::vector(op.output().begin(), op.output().end()),
                                            ContextFor(entry.cuda ? device : Device::Cpu())));
  });
}

DeviceContext& Net::ContextFor(Device device) {
  if (device.is_cpu()) return cpu_;
  const auto found = std::ranges::find(gpus_, device, &CUDAContext::device);
  return found != gpus_.end() ? *found : gpus_.emplace_back(device, state_);
}

void Net::FindInputs(const NetDef& def) {
  const std::unordered_set<std::string_view> declared(def.external_input().begin(),
                                                      def.external_input().end());
  std::unordered_set<std::string_view> written;
  std::unordered_map<std::string_view, int> input_of;
  const auto suggest = [&](const std::string& name) {
    std::vector<std::string> known = workspace_.Blobs();
    known.insert(known.end(), written.begin(), written.end());
    return Suggestion(name, known);
  };
  for (int op = 0; op < size(); ++op) {
    const Node& node = *nodes_[op];
    for (size_t i = 0; i < node.input_names().size(); ++i) {
      const std::string& name = node.input_names()[i];
      if (written.contains(name)) continue;
      DOPPIO_ENFORCE(declared.contains(name) || workspace_.HasBlob(name),
                     "{}: {} {} was not fed, and no earlier operator writes it{}", node.label(),
                     node.schema().inputs().at(i).name, Quote(name), suggest(name));
      const auto [found, is_new] = input_of.emplace(name, inputs_.size());
      if (is_new) inputs_.push_back({name, op, node.DeviceOfInput(i, device(op))});
      // Readers on the host and on a GPU are served best from the host, where nothing waits.
      Device& where = inputs_[found->second].device;
      if (node.DeviceOfInput(i, where).is_cpu()) where = Device::Cpu();
    }
    written.insert(node.output_names().begin(), node.output_names().end());
  }
}

void Net::Bind(const NetOptions& options) {
  const BlobLifetimes lifetimes(nodes_);
  std::unordered_map<std::string_view, std::string_view> owner_of;
  if (options.kept_blobs) owner_of = lifetimes.Reuse(*options.kept_blobs);
  const auto tensors_of = [&](const std::vector<std::string>& names) {
    std::vector<Tensor*> tensors(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      const auto owner = owner_of.find(names[i]);
      tensors[i] = &workspace_.CreateBlob(owner == owner_of.end() ? names[i] : owner->second)
                        .mutable_tensor();
    }
    return tensors;
  };
  for (int op = 0; op < size(); ++op) {
    Node& node = *nodes_[op];
    node.Bind(tensors_of(node.input_names()), tensors_of(node.output_names()));
    for (int i = 0; i < std::ssize(node.output_names()); ++i) {
      // A Predictor drops its views after each call, and so none may be a weight.
      const bool is_weight = options.rewritten && node.output_blob(i).defined();
      if (is_weight || !lifetimes.MayView(op, i)) continue;
      node.AllowView(i);
      views_.push_back(&node.output_blob(i));
    }
  }
  std::ranges::sort(views_);
  if (options.replays && uses_gpus()) replayer_ = std::make_unique<Replayer>(nodes_, lifetimes);
}

void Net::MarkConstants(FunctionRef<bool(const std::string&)> is_constant) {
  for (const auto& node : nodes_) {
    for (int i = 0; i < std::ssize(node->input_names()); ++i) {
      if (is_constant(node->input_names()[i])) node->MarkConstant(i);
    }
  }
}

void Net::DropViews() {
  for (Tensor* view : views_) {
    if (!view->is_exclusive()) view->Clear();
  }
}

bool Net::MayBeView(const std::string& blob) const {
  const Blob* found = workspace_.FindBlob(blob);
  return found && std::ranges::binary_search(views_, &found->tensor());
}

void Net::RunNode(int op) {
  Node& node = *nodes_[op];
  DeviceContext& context = node.context();
  context.set_current_op(op);
  try {
    node.Run();
  } catch (const std::exception& error) {
    node.Abandon();
    RaiseFaults();  // an earlier fault on a GPU is the cause, if there is one
    Fail("{}: {}", node.label(), error.what());
  }
  if (&context == &cpu_ ? cpu_.HasFault() : context.num_guards() > kMaxPendingGuards) RaiseFaults();
}

void Net::RunFusedNode(int op) {
  Node& node = *nodes_[op];
  Unfused& unfused = *unfused_[op];
  if (!unfused.TakesTurn()) {
    node.context().set_current_op(op);
    try {
      node.Run();
      if (!cpu_.HasFault()) return unfused.NoteServed();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has declined
    }
    cpu_.TakeFault();
    unfused.NoteDeclined();
  }
  if (replayer_) replayer_->Exclude(op);
  try {
    unfused.Run(node);
  } catch (const Error&) {
    RaiseFaults();  // an earlier fault on a GPU is the cause, if there is one
    throw;
  }
}

template <class Queue>
void Net::RunAround(const Queue& queue) {
  // A net that runs inside another, or in a Predictor, leaves the waiting to the streams' owner.
  std::optional<Streams> streams;
  std::optional<Streams::Scope> scope;
  if (uses_gpus() && !Streams::AreEntered()) scope.emplace(streams.emplace());
  DropViews();
  queue();
  if (uses_gpus()) RaiseFaults();
  if (scope) Synchronize();
  ++state_.iteration;
}

void Net::Run() {
  Run([] {});
}

void Net::Run(FunctionRef<void()> then) {
  RunAround([&] {
    if (replayer_) {
      replayer_->Run([&](int op) { RunAnyNode(op); });
    } else {
      for (int op = 0; op < size(); ++op) RunAnyNode(op);
    }
    then();
  });
}

std::vector<OperatorProfile> Net::Profile() {
  using Clock = std::chrono::steady_clock;
  std::vector<OperatorProfile> profile;
  profile.reserve(size());
  if (replayer_) replayer_->Clear();
  RunAround([&] {
    Synchronize();
    for (int op = 0; op < size(); ++op) {
      const Clock::time_point start = Clock::now();
      RunAnyNode(op);
      Synchronize();
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      const Node& node = *nodes_[op];
      profile.push_back({node.label(), node.schema().name(), node.context().device(), seconds,
                         node.Bytes(), node.Flops()});
    }
  });
  return profile;
}

void Net::Synchronize() {
  for (const CUDAContext& gpu : gpus_) doppio::Synchronize(gpu.device());
}

void Net::RaiseFaults() {
  std::optional<DeviceContext::Fault> first = cpu_.TakeFault();
  for (CUDAContext& gpu : gpus_) {
    const std::optional<DeviceContext::Fault> fault = gpu.TakeFault();
    if (fault && (!first || fault->op < first->op)) first = fault;
  }
  if (!first) return;
  Node& node = *nodes_[first->op];
  // The operators that a fused one replaced have the message.
  if (unfused_[first->op]) unfused_[first->op]->Run(node);
  node.Abandon();
  auto value = fmt::arg("value", first->value);
  auto position = fmt::arg("position", first->position);
  auto limit = fmt::arg("limit", first->check.limit);
  Fail("{}: {} {} {}", node.label(), node.schema().inputs().at(first->check.input).name,
       Quote(node.input_names()[first->check.input]),
       VFormat(first->check.message, fmt::make_format_args(value, position, limit)));
}

std::map<std::string, TensorType> Net::CheckTypes() const {
  // What earlier operators would write; a type is absent where it cannot be known.
  std::unordered_map<std::string_view, std::optional<TensorType>> written;
  for (const auto& node : nodes_) {
    std::vector<ShapeContext::Input> inputs;
    std::deque<Tensor> host_values;
    for (const std::string& name : node->input_names()) {
      const bool on_host = node->schema().inputs().at(inputs.size()).residence == Residence::kHost;
      if (const auto found = written.find(name); found != written.end()) {
        const std::optional<TensorType>& type = found->second;
        if (!type || on_host) break;
        inputs.push_back({&*type, nullptr, &name});
        continue;
      }
      const Tensor& fed = workspace_.CreateBlob(name).tensor();
      if (!fed.defined()) break;
      if (on_host) host_values.push_back(fed.To(Device::Cpu()).Contiguous());
      inputs.push_back({&fed.type(), on_host ? &host_values.back() : nullptr, &name});
    }
    std::vector<ShapeContext::Output> outputs(node->output_names().size());
    if (inputs.size() == node->input_names().size()) {
      AboutOperator(node->label(), [&] { node->InferOutputs(inputs, outputs); });
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool known = outputs[i].set && !outputs[i].sized_by_run;
      written[node->output_names()[i]] = known ? std::optional(outputs[i].type) : std::nullopt;
    }
  }
  std::map<std::string, TensorType> types;
  for (const auto& [name, type] : written) {
    if (type) types.emplace(name, *type);
  }
  return types;
}

}  // namespace doppio
