#pragma once

#include <map>
#include <string>

#include "doppio/core/io/checkpoint.h"
#include "doppio/operators/collective/world.h"
#include "tools/cli/model.h"

namespace doppio::cli {

// Where `shard` puts a rank's net, or its init net.
std::string RankFile(const std::string& folder, int rank, bool init = false);

// This process among those that mpirun has started for one `run`; or, for any net that has no
// collective operator, a process alone.
class Ranks {
 public:
  // If `path` is a folder from `shard`, it joins the others and sets --init_net to this rank's.
  explicit Ranks(const std::string& path);

  const std::string& net() const { return net_; }
  // Fails unless all ranks have the same job: iterations, batches and shared weights.
  void Agree(const Model& model);

  // The one that shows progress and writes the outputs.
  bool is_first() const { return !world_ || world_->rank() == 0; }
  bool is_alone() const { return !world_; }
  // Waits for all, and returns the largest value. They must all be `doing` the same.
  int64_t Max(std::string_view doing, int64_t value = 0) const;

  // These are for --checkpoint, and all ranks call them together.
  void PrepareCheckpoint();
  Checkpoint Load(const NamedTensors& like) const;
  void Save(Checkpoint checkpoint) const;

 private:
  void CompareWeights(const NamedTensors& weights);

  std::string net_;
  collective::World* world_ = nullptr;
  bool is_sharded_ = false;
  // The first rank that holds each weight of any rank, which is the one to save it.
  std::map<std::string, int> holders_;
  std::string parts_folder_;
};

// For main: the end of a command that has succeeded, and what goes before an error's message.
void LeaveRanks();
std::string RankPrefix();

}  // namespace doppio::cli
