#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "doppio/core/predictor.h"
#include "tools/cli/setup.h"

namespace doppio::cli {

// The Predictor of `run` or `bench`, made as the flags say.
class Model {
 public:
  Model(const std::string& file, bool generate_inputs);

  Predictor& predictor() const { return *predictor_; }

  // One without --batches.
  size_t num_batches() const { return std::max<size_t>(batch_files_.size(), 1); }
  // All inputs of a call, converted and placed.
  NamedTensors LoadBatch(size_t index) const;
  // Runs `call`, and names the net and the file of that batch in an error.
  void AboutCall(size_t batch, FunctionRef<void()> call) const;

  // Names what a call returned, and adds the wanted blobs that are weights.
  NamedTensors Outputs(const std::vector<Tensor>& results) const;
  // Writes them where the flags say; false if they say nowhere.
  bool SaveOutputs(const std::vector<Tensor>& results) const;

  // The loss that --loss or the net names; else the first output of a net that writes its weights.
  const std::string& loss() const { return loss_; }
  bool names_loss() const { return names_loss_; }
  // Null for a blob that calls do not return.
  const Tensor* Result(const std::vector<Tensor>& results, const std::string& blob) const;
  // With --checkpoint, the weights that the net reads and does not write.
  const NamedTensors& frozen() const { return frozen_; }

 private:
  void FindOutputs(const Setup& setup);
  void FindLoss(const Setup& setup);
  void RequireInputs(const Setup& setup, const std::vector<std::string>& given) const;

  std::unique_ptr<Predictor> predictor_;
  std::string file_;
  std::vector<std::string> batch_files_;
  std::map<std::string, Tensor> inputs_;  // of --input_file
  std::map<std::string, Device> placement_;
  std::set<std::string> narrowed_;
  std::set<std::string> weight_names_;
  std::vector<std::string> wanted_;
  std::vector<std::string> returned_;
  std::map<std::string, Tensor> wanted_constants_;
  NamedTensors frozen_;
  std::string loss_;
  bool names_loss_ = false;
};

}  // namespace doppio::cli
