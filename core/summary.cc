#include "doppio/core/summary.h"

#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "doppio/core/argument_parser.h"
#include "doppio/core/net.h"
#include "doppio/core/net_writer.h"
#include "doppio/core/node.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

// Shapes, axes and permutations are followed; ids and weights are not.
constexpr int64_t kMostFollowedValues = 1 << 16;
// Suggestions take time in proportion to the net, so only the first few findings get one.
constexpr int kMostSuggestions = 100;

int64_t BytesOf(const TensorType& type) { return Product(type.shape) * SizeOf(type.dtype); }

// Zeros that take no memory, for code that wants a tensor and reads only its type.
Tensor Hollow(const TensorType& type) {
  const size_t bytes = BytesOf(type) + 1;
  void* zeros = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  DOPPIO_ENFORCE(zeros != MAP_FAILED, "a tensor of {} is too large", type);
  return Tensor::Borrow(zeros, type.dtype, type.shape, {},
                        {zeros, [bytes](void* at) { munmap(at, bytes); }});
}

// One operator, as far as it can be made with no device and no data.
class Probe {
 public:
  Probe(const OperatorDef& op, const OperatorEntry& entry, const Arguments& args)
      : op_(op),
        entry_(entry),
        args_(args),
        node_("", entry, args, {op.input().begin(), op.input().end()},
              {op.output().begin(), op.output().end()}, context_) {}

  // Empty if the inputs do not tell. Fails as a run would.
  std::vector<BlobFacts> Infer(const std::vector<BlobFacts>& inputs) const {
    std::vector<ShapeContext::Input> given(inputs.size());
    std::vector<Tensor> values(inputs.size());
    bool assumed = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const BlobFacts& input = inputs[i];
      const bool on_host = Port(i).residence == Residence::kHost;
      if (!input.type || (on_host && !input.values.defined())) return {};
      if (on_host) values[i] = input.values.To(Device::Cpu()).Contiguous();
      given[i] = {&*input.type, on_host ? &values[i] : nullptr, &node_.input_names()[i]};
      assumed |= input.assumed;
    }
    std::vector<ShapeContext::Output> shapes(op_.output_size());
    node_.InferOutputs(given, shapes);
    std::vector<BlobFacts> outputs(shapes.size());
    const bool is_loose = !HasWeights() && std::ranges::any_of(inputs, &BlobFacts::is_loose);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!shapes[i].sized_by_run) outputs[i] = {shapes[i].type, {}, assumed, is_loose};
    }
    return outputs;
  }

  // Runs it, if that gives small integers at little cost.
  void FollowValues(const std::vector<BlobFacts>& inputs, std::vector<BlobFacts>& outputs) const {
    const Schema& schema = entry_.schema;
    const auto is_small = [](const BlobFacts& blob) {
      return blob.type && Product(blob.type->shape) <= kMostFollowedValues;
    };
    const auto is_followed = [&](const BlobFacts& blob) {
      return is_small(blob) && !IsFloating(blob.type->dtype);
    };
    if (schema.is_random() || schema.has_effect() || !std::ranges::all_of(outputs, is_followed))
      return;
    Workspace workspace;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool has_values = inputs[i].values.defined() && is_small(inputs[i]);
      if (!has_values && !(schema.host_only() && Port(i).residence == Residence::kAnywhere)) return;
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Infer has needed all types
      workspace.Feed(op_.input(i), has_values ? inputs[i].values : Hollow(*inputs[i].type));
    }
    NetOptions options = RewrittenNetOptions();
    options.device = Device::Cpu();
    try {
      workspace.RunOperatorOnce(op_, options);
    } catch (const Error&) {
      return;  // a run will tell what is wrong with the values
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].values = workspace.Fetch(op_.output(i));
  }

  double Flops(const std::vector<BlobFacts>& inputs, const std::vector<BlobFacts>& outputs) try {
    std::vector<Tensor> tensors;
    for (const auto* blobs : {&inputs, &outputs}) {
      for (const BlobFacts& blob : *blobs) {
        if (!blob.type) return 0;
        tensors.push_back(blob.values.defined() ? blob.values.To(Device::Cpu()).Contiguous()
                                                : Hollow(*blob.type));
      }
    }
    std::vector<Tensor*> pointers(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) pointers[i] = &tensors[i];
    const std::vector<const Tensor*> read(pointers.begin(), pointers.begin() + inputs.size());
    const Operands io(read, std::span(pointers).subspan(inputs.size()), node_.input_names(),
                      node_.output_names());
    const auto made = entry_.cpu(args_);
    made->Plan(io, context_);
    return made->Flops(io);
  } catch (const Error&) {
    return 0;  // its plan needs outputs that it can write, and no product's does
  }

  // Whether what it asks of its inputs has nothing to do with the size of the batch.
  bool HasWeights() const {
    return std::ranges::any_of(entry_.schema.inputs().list, [](const Schema::Port& port) {
      return port.name == "weight" || port.name == "filter";
    });
  }

 private:
  const Schema::Port& Port(int i) const { return entry_.schema.inputs().at(i); }

  const OperatorDef& op_;
  const OperatorEntry& entry_;
  const Arguments& args_;
  CPUContext context_;
  Node node_;
};

class Summarizer {
 public:
  Summarizer(const NetDef& net, Facts known, const SummaryOptions& options)
      : net_(net),
        options_(options),
        declared_(net.external_input().begin(), net.external_input().end()) {
    summary_.after = std::move(known);
    for (int op = 0; op < net.op_size(); ++op) Add(op);
    for (const std::string& name : net.external_output()) {
      if (!summary_.after.contains(name) && !declared_.contains(name))
        Report(-1, Format("no operator writes the output {}{}", Quote(name), Suggest(name)), true);
    }
    FindPeak();
  }

  NetSummary Take() { return std::move(summary_); }

 private:
  void Report(int op, const std::string& message, bool is_problem) {
    summary_.findings.push_back(
        {op, op < 0 ? message : Format("{}: {}", summary_.ops[op].label, message), is_problem});
  }

  std::string Suggest(const std::string& name) {
    if (++suggestions_ > kMostSuggestions) return "";
    Names names;
    for (const auto& [known, facts] : summary_.after) names.push_back(known);
    return Suggestion(name, names);
  }

  void Add(int index) {
    const OperatorDef& def = net_.op(index);
    NetSummary::Op& op = summary_.ops.emplace_back();
    op.label = options_.rewritten ? def.debug_info() : OperatorLabel(def, index);
    std::vector<int> unknown;
    for (int i = 0; i < def.input_size(); ++i) {
      if (Read(index, def.input(i))) unknown.push_back(i);
    }
    try {
      op.device = options_.device
                      ? *options_.device
                      : SavedDevice(DeviceOf(def) ? *DeviceOf(def) : net_.device_option());
      const OperatorEntry& entry = FindOperator(def.type());
      DOPPIO_ENFORCE(options_.rewritten || !entry.schema.is_internal(),
                     "it is internal to Doppio's optimizer");
      if (entry.schema.host_only()) op.device = Device::Cpu();
      const Arguments args = ParseArguments(entry.schema, def, 0, [&](const std::string& warning) {
        if (!options_.rewritten) Report(index, warning, false);
      });
      Probe probe(def, entry, args);
      if (options_.guess && !unknown.empty()) Guess(index, probe, unknown);
      Infer(index, probe);
    } catch (const Error& error) {
      Report(index, error.what(), true);
    }
    op.outputs.resize(def.output_size());
    for (int i = 0; i < def.output_size(); ++i) {
      summary_.after[def.output(i)] = op.outputs[i];
      writers_[def.output(i)] = index;
    }
  }

  // Returns whether it is an input of the net whose type is not known.
  bool Read(int index, const std::string& name) {
    NetSummary::Op& op = summary_.ops[index];
    const auto writer = writers_.find(name);
    op.producers.push_back(writer == writers_.end() ? -1 : writer->second);
    if (writer == writers_.end() && !summary_.before.contains(name)) {
      const bool is_known = summary_.after.contains(name);
      if (!is_known && !declared_.empty() && !declared_.contains(name)) {
        // A run takes it all the same if it is fed, so only a near name makes it a likely mistake.
        const std::string near = Suggest(name);
        Report(index,
               Format("{} is not among the net's external inputs, and no earlier operator writes "
                      "it{}",
                      Quote(name), near),
               false);
      }
      (is_known ? summary_.given : summary_.missing).push_back(name);
      summary_.before[name] = summary_.after[name];
    }
    op.inputs.push_back(summary_.after[name]);
    return writer == writers_.end() && !op.inputs.back().type;
  }

  // Takes the likeliest type for each unknown input, and then tries the others of one at a time.
  void Guess(int index, const Probe& probe, const std::vector<int>& unknown) {
    const OperatorDef& def = net_.op(index);
    std::vector<BlobFacts> inputs = summary_.ops[index].inputs;
    std::map<int, TensorType> others;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const std::optional<TensorType>& type = inputs[i].type) others.emplace(i, *type);
    }
    std::vector<std::vector<TensorType>> candidates;
    for (const int i : unknown) {
      if (candidates.emplace_back(options_.guess(def, i, others)).empty()) return;
      inputs[i] = {candidates.back()[0], {}, true};
    }
    const auto fits = [&] {
      try {
        return !probe.Infer(inputs).empty();
      } catch (const Error&) {
        return false;
      }
    };
    bool found = fits();
    constexpr size_t kMostVaried = 4;
    for (size_t u = 0; !found && u < std::min(unknown.size(), kMostVaried); ++u) {
      for (size_t next = 1; !found && next <= candidates[u].size(); ++next) {
        inputs[unknown[u]].type = candidates[u][next % candidates[u].size()];
        found = next < candidates[u].size() && fits();
      }
    }
    if (!found) return;
    for (size_t u = 0; u < unknown.size(); ++u) {
      const int i = unknown[u];
      inputs[i].is_loose = candidates[u].size() > 1 && !probe.HasWeights();
      summary_.before[def.input(i)] = summary_.after[def.input(i)] = inputs[i];
    }
    summary_.ops[index].inputs = std::move(inputs);
  }

  void Infer(int index, Probe& probe) {
    NetSummary::Op& op = summary_.ops[index];
    try {
      op.outputs = probe.Infer(op.inputs);
    } catch (const Error& error) {
      const bool assumed = std::ranges::any_of(op.inputs, &BlobFacts::assumed);
      return Report(
          index, Format("{}{}", error.what(), assumed ? " (with the assumed inputs)" : ""),
          !assumed ||
              (probe.HasWeights() && std::ranges::none_of(op.inputs, &BlobFacts::is_loose)));
    }
    if (op.outputs.empty()) return;
    probe.FollowValues(op.inputs, op.outputs);
    if (options_.counts_flops) op.flops = probe.Flops(op.inputs, op.outputs);
  }

  // A value lives from the operator that writes it to the last that reads it, or to the end if it
  // is an output. One that replaces an input of its operator takes over that memory.
  void FindPeak() {
    const int size = net_.op_size();
    std::vector<double> change(size + 1);
    std::map<std::string, int> last_use;
    for (const std::string& name : net_.external_output()) last_use[name] = size - 1;
    for (int op = size - 1; op >= 0; --op) {
      const OperatorDef& def = net_.op(op);
      const std::set<std::string_view> read(def.input().begin(), def.input().end());
      for (int i = 0; i < def.output_size(); ++i) {
        if (read.contains(def.output(i))) continue;
        const auto use = last_use.extract(def.output(i));
        const std::optional<TensorType>& type = summary_.ops[op].outputs[i].type;
        const double bytes = type ? BytesOf(*type) : 0;
        change[op] += bytes;
        change[(use ? use.mapped() : op) + 1] -= bytes;
      }
      for (const std::string& name : def.input()) last_use.emplace(name, op);
    }
    double live = 0;
    for (const double bytes : change)
      summary_.peak_bytes = std::max(summary_.peak_bytes, live += bytes);
  }

  const NetDef& net_;
  const SummaryOptions& options_;
  std::set<std::string> declared_;
  std::map<std::string, int> writers_;
  int suggestions_ = 0;
  NetSummary summary_;
};

}  // namespace

NetSummary Summarize(const NetDef& net, Facts known, const SummaryOptions& options) {
  return Summarizer(net, std::move(known), options).Take();
}

}  // namespace doppio
