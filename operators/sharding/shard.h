#pragma once

#include <map>
#include <string>
#include <vector>

#include "doppio/operators/sharding/tables.h"

namespace doppio::sharding {

struct ShardedNets {
  // One for each rank.
  std::vector<NetDef> nets;
  std::vector<NetDef> inits;
  std::vector<Table> tables;
  // The blobs that every rank gathers, for an operator that needs the whole batch.
  Names gathered;
};

// What an init net would make, in type and shape. Only small integer tensors have their values.
std::map<std::string, Tensor> SketchWeights(const NetDef& init);

// Turns a net for one process into nets for `ranks` processes that all read the same inputs, and
// together compute its external outputs and its state, up to the order of sums. Of the weights only
// the types matter. `inputs` is any one batch of two examples or more. It needs no MPI.
ShardedNets ShardNet(const NetDef& net, const NetDef& init,
                     const std::map<std::string, Tensor>& weights,
                     const std::map<std::string, Tensor>& inputs, int ranks);

// What ShardNet records in each net. `id` is the same only for nets that belong together.
struct Stamp {
  int64_t ranks = 0;  // 0 for any other net
  int64_t id = 0;
};
Stamp StampOf(const NetDef& net);

}  // namespace doppio::sharding
