#include "tools/cli/model.h"

#include <algorithm>

#include "doppio/operators/autograd/optimizer.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace doppio::cli {

Model::Model(const std::string& file, bool generate_inputs)
    : file_(file), batch_files_(BatchFiles()) {
  std::vector<std::string> sources = batch_files_;
  sources.insert(sources.end(), {file, FLAGS_init_net, FLAGS_input_file});
  // A run may take its first weights from the checkpoint that it resumes.
  if (FLAGS_weights != FLAGS_checkpoint) sources.push_back(FLAGS_weights);
  RequireDestinations({FLAGS_output_file, FLAGS_trace, FLAGS_checkpoint}, sources);
  Setup setup(file, generate_inputs);
  narrowed_ = setup.narrowed;
  AboutFile(file, [&] { FindLoss(setup); });
  // What the net writes to a fed blob lasts, unless the next batch replaces it.
  for (auto& [name, tensor] : setup.inputs) {
    const bool lasts = setup.read.contains(name) && setup.written.contains(name) &&
                       !setup.first_batch.contains(name);
    (lasts ? setup.weights : inputs_)[name] = std::move(tensor);
  }
  setup.inputs = inputs_;
  AboutFile(file, [&] { FindOutputs(setup); });
  if (!FLAGS_output_file.empty()) RequireWritableFormat(FLAGS_output_file, wanted_.size());
  if (!FLAGS_output_folder.empty()) RequireWritableFolder(FLAGS_output_folder, wanted_);

  std::vector<std::string> given;
  std::set<std::string> inputs;
  for (const auto* values : {&setup.weights, &setup.inputs, &setup.first_batch}) {
    for (const auto& [name, tensor] : *values) {
      given.push_back(name);
      if (values != &setup.weights) inputs.insert(name);
    }
  }
  for (const auto& [name, reader] : setup.read) {
    if (!setup.weights.contains(name)) inputs.insert(name);
  }
  NamedTensors weights;
  for (auto& [name, tensor] : setup.weights) {
    if (setup.read.contains(name)) weight_names_.insert(name);
    if (!FLAGS_checkpoint.empty() && setup.read.contains(name) && !setup.written.contains(name))
      frozen_.emplace_back(name, tensor);
    weights.emplace_back(name, std::move(tensor));
  }
  AboutFile(file, [&] {
    predictor_ = std::make_unique<Predictor>(setup.def, std::move(weights),
                                             std::vector(inputs.begin(), inputs.end()), returned_,
                                             PredictorOptions{OptionsFromFlags(), FLAGS_optimize});
    RequireInputs(setup, given);
  });
  for (const std::string& name : returned_) {
    if (inputs.contains(name)) placement_[name] = Device::Cpu();
  }
  for (const Net::Input& input : predictor_->needed_inputs()) placement_[input.name] = input.device;
  std::erase_if(inputs_, [&](const auto& input) { return !placement_.contains(input.first); });
  for (auto& [name, tensor] : inputs_) tensor = tensor.To(placement_[name]);
}

void Model::FindLoss(const Setup& setup) {
  loss_ = FLAGS_loss.empty() ? LossOf(setup.def) : FLAGS_loss;
  names_loss_ = !loss_.empty();
  DOPPIO_ENFORCE(!names_loss_ || setup.written.contains(loss_),
                 "the loss {} is not written by the net{}", Quote(loss_),
                 Suggestion(loss_, std::vector(setup.written.begin(), setup.written.end())));
  const bool trains = std::ranges::any_of(setup.written, [&](const std::string& name) {
    return setup.read.contains(name) && setup.weights.contains(name);
  });
  if (names_loss_ || !trains || FLAGS_iter == 1) return;
  const std::vector<std::string> asked = Split(FLAGS_output, ',');
  const std::string first = setup.def.external_output_size() ? setup.def.external_output(0)
                            : asked.empty()                  ? ""
                                                             : asked[0];
  if (setup.written.contains(first) && !setup.read.contains(first)) loss_ = first;
}

void Model::FindOutputs(const Setup& setup) {
  std::set<std::string> known = setup.written;
  for (const auto* values : {&setup.weights, &setup.inputs, &setup.first_batch}) {
    for (const auto& [name, tensor] : *values) known.insert(name);
  }
  const std::vector<std::string> all(known.begin(), known.end());
  const std::vector<std::string> asked = FLAGS_output == "*"    ? all
                                         : FLAGS_output.empty() ? DefaultOutputs(setup.def)
                                                                : Split(FLAGS_output, ',');
  std::set<std::string> taken;
  for (const std::string& name : asked) {
    DOPPIO_ENFORCE(known.contains(name), "the output {} is not a blob of the net{}", Quote(name),
                   Suggestion(name, all));
    if (!taken.insert(name).second) continue;
    wanted_.push_back(name);
    // A weight is fetched once, at the end, and not copied by every call.
    const bool is_weight = setup.weights.contains(name);
    if (is_weight && !setup.written.contains(name)) {
      wanted_constants_[name] = setup.weights.at(name);
    } else if (!is_weight || !setup.read.contains(name)) {
      returned_.push_back(name);
    }
  }
  if (!loss_.empty() && !std::ranges::contains(returned_, loss_)) returned_.push_back(loss_);
}

void Model::RequireInputs(const Setup& setup, const std::vector<std::string>& given) const {
  for (const Net::Input& input : predictor_->needed_inputs()) {
    if (setup.inputs.contains(input.name) || setup.first_batch.contains(input.name)) continue;
    std::vector<std::string> near = given;
    std::erase_if(near, [&](const std::string& name) { return setup.read.contains(name); });
    std::ranges::copy_if(setup.written, std::back_inserter(near),
                         [&](const std::string& name) { return name != input.name; });
    const std::string hint = Suggestion(input.name, near);
    Fail(
        "{}: {} has no value{}", setup.read.at(input.name), Quote(input.name),
        hint.empty() ? "; give it with --input_file, --input_dims, --weights or --init_net" : hint);
  }
}

NamedTensors Model::LoadBatch(size_t index) const {
  std::map<std::string, Tensor> inputs = inputs_;
  if (batch_files_.empty()) return {inputs.begin(), inputs.end()};
  const std::string& file = batch_files_[index];
  for (auto& [name, tensor] : ReadTensors(file)) {
    DOPPIO_ENFORCE(!weight_names_.contains(name), "{}: it has {}, which the first batch lacks",
                   Escape(file), Quote(name));
    const auto place = placement_.find(name);
    if (place != placement_.end())
      inputs[name] = (narrowed_.contains(name) ? Narrowed(tensor) : tensor).To(place->second);
  }
  for (const auto& [name, device] : placement_) {
    DOPPIO_ENFORCE(inputs.contains(name), "{}: it lacks {}", Escape(file), Quote(name));
  }
  return {inputs.begin(), inputs.end()};
}

void Model::AboutCall(size_t batch, FunctionRef<void()> call) const {
  const auto about_net = [&] { AboutFile(file_, call); };
  batch_files_.empty() ? about_net() : AboutFile(batch_files_[batch], about_net);
}

const Tensor* Model::Result(const std::vector<Tensor>& results, const std::string& blob) const {
  const auto found = std::ranges::find(returned_, blob);
  return found == returned_.end() ? nullptr : &results[found - returned_.begin()];
}

NamedTensors Model::Outputs(const std::vector<Tensor>& results) const {
  std::map<std::string, Tensor> values = wanted_constants_;
  for (auto& [name, tensor] : predictor_->State()) values[name] = std::move(tensor);
  for (size_t i = 0; i < results.size(); ++i) values[returned_[i]] = results[i];
  NamedTensors outputs;
  for (const std::string& name : wanted_) {
    DOPPIO_ENFORCE(values.contains(name),
                   "no iteration is left to run, so the output {} has no value", Quote(name));
    outputs.emplace_back(name, values.at(name));
  }
  return outputs;
}

bool Model::SaveOutputs(const std::vector<Tensor>& results) const {
  TensorWriter writer;
  if (!FLAGS_output_file.empty()) writer.AddFile(FLAGS_output_file, Outputs(results));
  if (!FLAGS_output_folder.empty()) writer.AddFolder(FLAGS_output_folder, Outputs(results));
  writer.Commit();
  return !FLAGS_output_file.empty() || !FLAGS_output_folder.empty();
}

}  // namespace doppio::cli
