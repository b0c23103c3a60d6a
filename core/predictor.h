#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "doppio/core/net.h"
#include "doppio/core/tensor.h"
#include "doppio/core/workspace.h"

namespace doppio {

struct PredictorOptions : NetOptions {
  // Without it, the operators run exactly as written.
  bool optimize = true;
  // Where the outputs arrive. By default each stays on the device that computed it.
  std::optional<Device> output_device = {};
};

// The blobs that an init net makes.
NamedTensors RunInitNet(const NetDef& init, const NetOptions& options = {});

// A net with its weights, to be called again and again.
//
// Unlike a Workspace it knows which blobs are inputs and outputs, and owns the rest. So it drops
// what is not needed, computes constants and packs weights once, fuses operators and reuses
// buffers.
//
// Any number of threads may call Run at once, with no lock, and share one copy of the weights; on a
// GPU each call has its own stream. If the net writes a weight, as one that trains does, calls take
// turns, and each sees what the last wrote.
class Predictor {
 public:
  // An input replaces a weight of its name. Move the weights in, so that those that are packed can
  // be freed, and those that are trained need no copy.
  Predictor(const NetDef& net, NamedTensors weights, const std::vector<std::string>& inputs,
            const std::vector<std::string>& outputs, const PredictorOptions& options = {});
  ~Predictor();

  // Runs the net on inputs in any order and of any sizes, which are read and not kept. `outputs`
  // gets a tensor for each output. Their memory is reused unless it is shared, and then a warm call
  // allocates nothing. After an Error it has no results.
  void Run(const NamedTensors& inputs, std::vector<Tensor>& outputs) const;
  std::vector<Tensor> Run(const NamedTensors& inputs) const;
  // The same, waiting for each operator that runs and timing it.
  std::vector<OperatorProfile> Profile(const NamedTensors& inputs,
                                       std::vector<Tensor>& outputs) const;

  // The inputs that a call must give, and where each is read. Those that it gives on the CPU go to
  // their GPU together, in one copy through pinned memory.
  const std::vector<Net::Input>& needed_inputs() const { return needed_inputs_; }

  // The net after the passes, and the weights that it reads; for display.
  const NetDef& net() const { return *net_; }
  NamedTensors Weights() const;
  const std::vector<std::string>& outputs() const { return outputs_; }

  // The weights that the net writes, and the calls so far; see NetState::iteration. While the
  // caller holds those tensors, the next call has to copy them.
  NamedTensors State() const;
  int64_t iteration() const { return iteration_; }
  void Restore(NamedTensors state, int64_t iteration);

  // For a net that writes weights: visits each blob that it writes, in the order of their last
  // writes, with the labels of its writers and its value after the last call. An output's is with
  // the caller.
  void VisitBlobs(
      FunctionRef<void(const std::string& label, const std::string& blob, const Tensor&)> visit)
      const;

 private:
  class Instance;

  void Call(const NamedTensors& inputs, std::vector<Tensor>& outputs,
            std::vector<OperatorProfile>* profile) const;
  Instance& Claim() const;

  std::unique_ptr<NetDef> net_;
  NetOptions options_;
  std::optional<Device> output_device_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::vector<Net::Input> needed_inputs_;
  std::vector<std::string> state_;
  mutable Workspace weights_;
  // Whether calls take turns, and whether they are numbered.
  bool serial_ = false;
  bool counts_calls_ = false;

  // Each has the buffers of one call. The list only grows, to the most calls that have overlapped.
  std::unique_ptr<Instance> first_;
  mutable std::mutex turn_;
  alignas(64) mutable std::atomic<int64_t> iteration_ = 0;
};

}  // namespace doppio
