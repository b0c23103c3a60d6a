#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "doppio/core/context.h"
#include "doppio/core/workspace.h"

namespace doppio {

class Node;
class Replayer;
class Unfused;

// How errors name an operator: `op 3 (FC)`, or `op 3 (FC "top")` if it has a name.
std::string OperatorLabel(const OperatorDef& op, int index);

// Runs `action`, and puts the label in front of the message of any failure.
void AboutOperator(const std::string& label, FunctionRef<void()> action);

// For a net that passes have rewritten, whose warnings were given for the net as written.
NetOptions RewrittenNetOptions();

struct OperatorProfile {
  std::string label;
  // What ran, which for a fused operator is not what the label says.
  std::string type;
  Device device;
  double seconds = 0;
  double bytes = 0;
  double flops = 0;
};

// A NetDef's operators, made and bound to the blobs of a workspace; see Workspace::CreateNet.
class Net {
 public:
  // A blob that the net reads before it writes it.
  struct Input {
    std::string name;
    int first_reader = 0;
    // Where it should be fed so that no run has to copy it.
    Device device;
  };

  Net(const NetDef& def, Workspace& workspace, const NetOptions& options);
  ~Net();

  // Runs the operators in order, and returns when every device has finished. After an Error the
  // workspace is usable, and outputs that the failed operator left half written are empty.
  void Run();
  // The same, with more work queued behind the operators, so that one wait serves both.
  void Run(FunctionRef<void()> then);
  // The same, waiting for each operator and timing it.
  std::vector<OperatorProfile> Profile();
  // Empties the outputs that are views of other blobs; see Schema::PassesThrough.
  void DropViews();
  bool MayBeView(const std::string& blob) const;
  // Says that these inputs never change, so that an operator on another device copies them once.
  void MarkConstants(FunctionRef<bool(const std::string&)> is_constant);
  bool uses_gpus() const { return !gpus_.empty(); }

  // Runs the shape functions over the blobs as they are now, as far as shapes can be known without
  // running, and fails as the run would. Returns the types that it found for the blobs that the net
  // writes.
  std::map<std::string, TensorType> CheckTypes() const;

  // The runs that have succeeded; see NetState::iteration.
  int64_t iteration() const { return state_.iteration; }
  void set_iteration(int64_t iteration) { state_.iteration = iteration; }

  const std::vector<Input>& inputs() const { return inputs_; }
  // The last operator that writes each blob.
  std::map<std::string, int> LastWriters() const;
  int size() const { return nodes_.size(); }
  // `op 3 (FC)`
  const std::string& label(int op) const;
  Device device(int op) const;
  // Gives each operator of the NetDef that it was made from its label, its device and its seed.
  void Annotate(NetDef& def) const;

 private:
  void AddNode(const NetDef& def, int index, const NetOptions& options);
  DeviceContext& ContextFor(Device device);
  void FindInputs(const NetDef& def);
  void Bind(const NetOptions& options);
  void RunNode(int op);
  void RunFusedNode(int op);
  void RunAnyNode(int op) { unfused_[op] ? RunFusedNode(op) : RunNode(op); }
  // Does what comes before and after the operators of a run, which `queue` runs or queues.
  template <class Queue>
  void RunAround(const Queue& queue);
  void Synchronize();
  // Throws the earliest fault that a kernel has reported, if there is one.
  void RaiseFaults();

  Workspace& workspace_;
  NetState state_;
  CPUContext cpu_{state_};
  std::deque<CUDAContext> gpus_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Unfused>> unfused_;  // null for most
  std::unique_ptr<Replayer> replayer_;
  std::vector<uint32_t> seeds_;
  std::map<std::string, uint32_t> draws_into_;
  std::vector<Input> inputs_;
  // Outputs that may be views of other blobs. A run first lets go of them, so that the operators
  // that write those blobs own their memory again.
  std::vector<Tensor*> views_;
};

}  // namespace doppio
