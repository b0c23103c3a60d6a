#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "doppio/core/registry.h"

namespace doppio {

// Fails unless the schema takes that many inputs and outputs.
void RequireCounts(const Schema& schema, int num_inputs, int num_outputs);

// One operator of a net, bound to its blobs. It keeps the promises of Operands: it runs the shape
// function, brings inputs to where they are wanted, sizes outputs, and plans again when it must.
class Node {
 public:
  // `context` decides the device. `label` is how errors name the operator: `op 3 (FC)`.
  Node(std::string label, const OperatorEntry& entry, Arguments args,
       std::vector<std::string> input_names, std::vector<std::string> output_names,
       DeviceContext& context);
  Node(const Node&) = delete;

  // Gives it the tensors of its blobs.
  void Bind(std::span<Tensor* const> inputs, std::span<Tensor* const> outputs);
  // Lets output i be a view of input i; see Schema::PassesThrough.
  void AllowView(int i) { output_states_[i].may_view = true; }

  // Says that no run changes input i, so a copy of it on another device stays good.
  void MarkConstant(int i) { input_states_[i].is_constant = true; }

  void Run() {
    if (!IsAsPlanned()) Prepare();
    const Operands io(inputs_, outputs_, input_names_, output_names_);
    if (cpu_) {
      cpu_->Run(io, static_cast<CPUContext&>(context_));
    } else {
      cuda_->Run(io, static_cast<CUDAContext&>(context_));
    }
    if (!direct_) Finish();
  }
  // After a failed run, empties the outputs that it may have left half written.
  void Abandon();

  // For CUDA graphs: whether Run would find its operands as they were at the last NoteAddresses,
  // with nothing to copy first. It makes the outputs that are views, and changes nothing else.
  bool Repeats();
  void NoteAddresses();
  // Lets go of those views.
  void DropViews();

  // The bytes that the last run read and wrote, and its Operator::Flops.
  double Bytes() const;
  double Flops() const;

  // Runs the shape function on the given inputs.
  void InferOutputs(std::span<const ShapeContext::Input> inputs,
                    std::span<ShapeContext::Output> outputs) const;
  // Where it wants an input that is now on `current`.
  Device DeviceOfInput(int i, Device current) const;

  const Tensor& input_blob(int i) const { return *watched_inputs_[i].tensor; }
  Tensor& output_blob(int i) const { return *watched_outputs_[i].tensor; }
  const std::string& label() const { return label_; }
  const Schema& schema() const { return schema_; }
  DeviceContext& context() const { return context_; }
  const std::vector<std::string>& input_names() const { return input_names_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

 private:
  // A blob's tensor, and what it was when the operator was planned.
  struct Watched {
    bool IsUnchanged() const {
      return tensor->is_contiguous() && tensor->device() == device && tensor->type() == type;
    }

    Tensor* tensor = nullptr;
    Device device;
    TensorType type;
  };
  struct InputState {
    Residence residence = Residence::kDevice;
    bool in_place = false;
    bool is_constant = false;
    Tensor staged;             // a contiguous copy on the right device, if the blob is not
    std::vector<char> values;  // of a host input, when the operator was planned
  };
  struct OutputState {
    bool in_place = false;
    // Whether the blob keeps its value until the new one is whole, as when Load fails.
    bool keeps_old = false;
    bool may_view = false;
    bool is_view = false;
    Tensor spare;  // takes such a result, and trades places with the blob
  };

  bool IsAsPlanned() const {
    if (!direct_) return false;
    for (const Watched& input : watched_inputs_) {
      if (!input.IsUnchanged()) return false;
    }
    for (const Watched& output : watched_outputs_) {
      if (!output.IsUnchanged() || !output.tensor->is_exclusive()) return false;
    }
    return true;
  }
  void Prepare();
  // Each returns whether the plan is outdated, and clears `direct` if every run must call it.
  bool PrepareInput(int i, bool& direct);
  bool PrepareOutput(int i, bool& direct);
  bool HasNewValues(int i) const;
  void Finish();

  // Whether the operator works on the blobs themselves, and its plan holds while their types do.
  bool direct_ = false;
  bool planned_ = false;
  bool outputs_touched_ = false;
  DeviceContext& context_;
  std::unique_ptr<Operator<CPUContext>> cpu_;
  std::unique_ptr<Operator<CUDAContext>> cuda_;
  std::vector<Watched> watched_inputs_;
  std::vector<Watched> watched_outputs_;
  std::vector<const Tensor*> inputs_;
  std::vector<Tensor*> outputs_;
  std::vector<std::string> input_names_;
  std::vector<std::string> output_names_;

  std::string label_;
  const Schema& schema_;
  Arguments args_;
  std::vector<InputState> input_states_;
  std::vector<OutputState> output_states_;
  std::vector<const void*> addresses_;  // of the inputs, and then the outputs
  std::vector<ShapeContext::Input> shape_inputs_;
  std::vector<ShapeContext::Output> shape_outputs_;
};

}  // namespace doppio
