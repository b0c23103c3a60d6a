#pragma once

#include <memory>
#include <span>
#include <vector>

#include "doppio/core/blob_lifetimes.h"
#include "doppio/core/cuda_backend.h"
#include "doppio/core/node.h"

namespace doppio {

// Runs a net's operators, and replaces each stretch of steady ones on a GPU by a CUDA graph.
//
// An operator is steady if in the last runs it found its operands unchanged, and only queued work
// on its own GPU. One whose shapes keep changing, such as a lookup with a varying number of ids,
// runs as usual between the graphs and leaves them alone. A graph is checked against its operands
// before each launch. The operators that broke one early must be steady for longer the next time,
// so capturing never takes more than a small share of the time.
class Replayer {
 public:
  Replayer(std::span<const std::unique_ptr<Node>> nodes, const BlobLifetimes& lifetimes);

  // Must be called inside the same Streams each time. `run` runs one operator.
  void Run(FunctionRef<void(int op)> run);
  // Says, while `op` runs, that it is not steady.
  void Exclude(int op) { states_[op].excluded = true; }
  // Drops the graphs, before the operators are run in another way.
  void Clear();

 private:
  struct Stretch {
    std::unique_ptr<CudaGraph> graph;
    int end = 0;
    int64_t launches = 0;
    // The checks of values that came before it, and its own, which its kernels know by number.
    int earlier_guards = 0;
    std::vector<DeviceContext::Fault> guards;
  };
  struct State {
    bool may_replay = false;
    bool excluded = false;
    // Its graph has just broken before it had paid for itself.
    bool is_suspect = false;
    int steady_runs = 0;
    int needed_runs = 1;
    Stretch stretch;  // that starts here
  };

  // Each returns the next operator to run, which is `begin` if it has done nothing.
  int Replay(int begin);
  int Capture(int begin, FunctionRef<void(int)> run);
  void Watch(int op, FunctionRef<void(int)> run);

  bool IsSteady(int op) const { return states_[op].steady_runs >= states_[op].needed_runs; }
  // The first operator in [begin, end) whose operands have changed, or `end`.
  int FirstChanged(int begin, int end);
  void Doubt(int op);
  void JoinWithNext(int begin);

  std::span<const std::unique_ptr<Node>> nodes_;
  std::vector<State> states_;
  CudaBackend& cuda_ = CudaBackend::Get();
};

}  // namespace doppio
