#include "doppio/core/node.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "doppio/utils/text.h"

namespace doppio {
namespace {

void RequireCount(const Schema::Ports& ports, int count, const char* what) {
  const bool unlimited = ports.max == Schema::kUnlimited;
  DOPPIO_ENFORCE(count >= ports.min && count <= ports.max, "it has {} {}{}, but takes {}", count,
                 what, count == 1 ? "" : "s",
                 unlimited                ? Format("{} or more", ports.min)
                 : ports.min == ports.max ? Format("{}", ports.min)
                                          : Format("{} to {}", ports.min, ports.max));
}

}  // namespace

void RequireCounts(const Schema& schema, int num_inputs, int num_outputs) {
  RequireCount(schema.inputs(), num_inputs, "input");
  RequireCount(schema.outputs(), num_outputs, "output");
}

Node::Node(std::string label, const OperatorEntry& entry, Arguments args,
           std::vector<std::string> input_names, std::vector<std::string> output_names,
           DeviceContext& context)
    : context_(context),
      watched_inputs_(input_names.size()),
      watched_outputs_(output_names.size()),
      inputs_(input_names.size()),
      outputs_(output_names.size()),
      input_names_(std::move(input_names)),
      output_names_(std::move(output_names)),
      label_(std::move(label)),
      schema_(entry.schema),
      args_(std::move(args)),
      input_states_(inputs_.size()),
      output_states_(outputs_.size()),
      shape_inputs_(inputs_.size()),
      shape_outputs_(outputs_.size()) {
  RequireCounts(schema_, inputs_.size(), outputs_.size());
  std::unordered_map<std::string_view, int> output_of;
  for (const std::string& name : output_names_) {
    DOPPIO_ENFORCE(output_of.emplace(name, output_of.size()).second, "it writes {} twice",
                   Quote(name));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Schema::Port& port = schema_.inputs().at(i);
    input_states_[i].residence = port.residence;
    const auto output = output_of.find(input_names_[i]);
    if (output == output_of.end()) continue;
    DOPPIO_ENFORCE(schema_.AllowsInPlace(i, output->second),
                   "it cannot run in place: {} {} is also an output", port.name,
                   Quote(input_names_[i]));
    input_states_[i].in_place = output_states_[output->second].in_place = true;
  }
  for (OutputState& state : output_states_)
    state.keeps_old = state.in_place || schema_.has_effect();
  if (context.device().is_cpu()) {
    cpu_ = entry.cpu(args_);
  } else {
    cuda_ = entry.cuda(args_);
  }
}

void Node::Bind(std::span<Tensor* const> inputs, std::span<Tensor* const> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) watched_inputs_[i].tensor = inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) watched_outputs_[i].tensor = outputs[i];
}

Device Node::DeviceOfInput(int i, Device current) const {
  const Residence residence = input_states_[i].residence;
  return residence == Residence::kDevice ? context_.device()
         : residence == Residence::kHost ? Device::Cpu()
                                         : current;
}

void Node::InferOutputs(std::span<const ShapeContext::Input> inputs,
                        std::span<ShapeContext::Output> outputs) const {
  for (ShapeContext::Output& output : outputs) output.set = false;
  ShapeContext shapes(schema_, args_, inputs, outputs);
  schema_.shape_function()(shapes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    DOPPIO_ENFORCE(outputs[i].set, "it has no value for the output {}", Quote(output_names_[i]));
  }
}

void Node::Prepare() {
  bool outdated = !planned_, direct = true;
  planned_ = direct_ = outputs_touched_ = false;  // and so they stay if a step fails
  for (size_t i = 0; i < inputs_.size(); ++i) outdated |= PrepareInput(i, direct);
  if (outdated) InferOutputs(shape_inputs_, shape_outputs_);
  outputs_touched_ = true;
  for (size_t i = 0; i < outputs_.size(); ++i) outdated |= PrepareOutput(i, direct);
  if (outdated) {
    const Operands io(inputs_, outputs_, input_names_, output_names_);
    if (cpu_) {
      cpu_->Plan(io, static_cast<CPUContext&>(context_));
    } else {
      cuda_->Plan(io, static_cast<CUDAContext&>(context_));
    }
  }
  planned_ = true;
  direct_ = direct;
}

bool Node::PrepareInput(int i, bool& direct) {
  Watched& watched = watched_inputs_[i];
  InputState& state = input_states_[i];
  Tensor* tensor = watched.tensor;
  DOPPIO_ENFORCE(tensor->defined(),
                 "{} {} has no value: it was not fed, and nothing has written it",
                 schema_.inputs().at(i).name, Quote(input_names_[i]));
  const Device device = DeviceOfInput(i, tensor->device());
  const bool on_host = state.residence == Residence::kHost;
  if (tensor->device() != device || !tensor->is_contiguous()) {
    if (state.in_place && !on_host) {
      *tensor = tensor->To(device).Contiguous();
    } else {
      if (!state.is_constant || inputs_[i] != &state.staged) {
        state.staged.Resize(tensor->dtype(), tensor->shape(), device);
        state.staged.CopyFrom(*tensor);
      }
      tensor = &state.staged;
      direct = false;
    }
  }
  bool outdated =
      inputs_[i] != tensor || watched.device != device || watched.type != tensor->type();
  if (on_host) {
    outdated = outdated || HasNewValues(i);
    const char* bytes = static_cast<const char*>(tensor->raw_data());
    if (outdated) state.values.assign(bytes, bytes + tensor->nbytes());
    direct = false;
  }
  if (outdated) {
    inputs_[i] = tensor;
    watched.device = device;
    watched.type = tensor->type();
    shape_inputs_[i] = {&watched.type, on_host ? tensor : nullptr, &input_names_[i]};
  }
  return outdated;
}

bool Node::HasNewValues(int i) const {
  const std::vector<char>& old = input_states_[i].values;
  return !old.empty() && std::memcmp(inputs_[i]->raw_data(), old.data(), old.size()) != 0;
}

bool Node::PrepareOutput(int i, bool& direct) {
  Watched& watched = watched_outputs_[i];
  OutputState& state = output_states_[i];
  const TensorType& type = shape_outputs_[i].type;
  const bool sized_by_run = shape_outputs_[i].sized_by_run;
  const bool on_host = schema_.outputs().at(i).residence == Residence::kHost;
  const Device device = on_host ? Device::Cpu() : context_.device();
  watched.device = device;
  watched.type = type;

  Tensor* tensor = watched.tensor;
  const bool fits = watched.IsUnchanged() && !sized_by_run;
  state.is_view = state.may_view && inputs_[i] == watched_inputs_[i].tensor &&
                  inputs_[i]->device() == device && !inputs_[i]->is_borrowed() &&
                  inputs_[i]->dtype() == type.dtype;
  if (state.is_view) {
    *tensor = inputs_[i]->View(type.shape);
    direct = false;
  } else if (state.in_place && fits) {
    if (!tensor->is_exclusive()) *tensor = tensor->Clone();
  } else if (!fits || !tensor->is_exclusive()) {
    if (state.keeps_old) tensor = &state.spare;
    tensor->Resize(type.dtype, type.shape, device);
    direct &= !state.keeps_old && !sized_by_run;
  }
  return std::exchange(outputs_[i], tensor) != tensor;
}

void Node::Finish() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Tensor* blob = watched_outputs_[i].tensor;
    if (outputs_[i] != blob) std::swap(*outputs_[i], *blob);
  }
}

bool Node::Repeats() {
  if (!planned_ || addresses_.size() != inputs_.size() + outputs_.size()) return false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const InputState& state = input_states_[i];
    const Tensor& tensor = *inputs_[i];
    if (state.is_constant && &tensor == &state.staged) continue;
    if (&tensor != watched_inputs_[i].tensor || !watched_inputs_[i].IsUnchanged()) return false;
    // A value on the host may have gone into a kernel's arguments.
    const bool same = state.residence == Residence::kHost
                          ? !HasNewValues(i)
                          : tensor.raw_data() == addresses_[i] &&
                                (state.is_constant || tensor.device() == context_.device());
    if (!same) return false;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Watched& watched = watched_outputs_[i];
    if (outputs_[i] != watched.tensor || shape_outputs_[i].sized_by_run) return false;
    if (output_states_[i].is_view) {
      *watched.tensor = inputs_[i]->View(watched.type.shape);
    } else if (!watched.IsUnchanged() || !watched.tensor->is_exclusive() ||
               watched.tensor->raw_data() != addresses_[inputs_.size() + i]) {
      return false;
    }
  }
  return true;
}

void Node::NoteAddresses() {
  addresses_.clear();
  for (const Tensor* input : inputs_) addresses_.push_back(input ? input->raw_data() : nullptr);
  for (const Tensor* output : outputs_) addresses_.push_back(output ? output->raw_data() : nullptr);
}

void Node::DropViews() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (output_states_[i].is_view) output_blob(i).Clear();
  }
}

double Node::Bytes() const {
  // Of a table, only the rows that the ids name are touched.
  int64_t ids = -1;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (schema_.inputs().at(i).name == "indices") ids = std::max(ids, input_blob(i).numel());
  }
  const bool picks_columns = std::ranges::contains(schema_.args(), "axis", &Schema::Arg::name) &&
                             !args_.Ints("axis").empty() && args_.Int("axis") != 0;
  double bytes = 0;
  const auto add = [&](const Tensor& tensor) {
    const bool is_table = ids >= 0 && tensor.rank() > 1 && tensor.size(0) > ids && !picks_columns;
    bytes += is_table ? tensor.nbytes() / tensor.size(0) * ids : tensor.nbytes();
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (input_states_[i].residence != Residence::kAnywhere) add(input_blob(i));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) add(output_blob(i));
  const bool is_view = !outputs_.empty() && !inputs_.empty() && !output_states_[0].in_place &&
                       output_blob(0).raw_data() == input_blob(0).raw_data();
  return is_view ? 0 : bytes;
}

double Node::Flops() const {
  if (!planned_) return 0;
  const Operands io(inputs_, outputs_, input_names_, output_names_);
  return cpu_ ? cpu_->Flops(io) : cuda_->Flops(io);
}

void Node::Abandon() {
  if (!outputs_touched_) return;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!output_states_[i].keeps_old) output_blob(i).Clear();
  }
}

}  // namespace doppio
