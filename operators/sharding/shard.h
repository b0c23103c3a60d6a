#pragma once

#include <set>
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

// Turns a net for one process into nets for `ranks` processes that all read the same inputs, and
// together compute its external outputs and its state, up to the order of sums. `summary` is the
// net's, with no problem in it, for any one batch of two examples or more. It needs no MPI.
ShardedNets ShardNet(const NetDef& net, const NetDef& init, const NetSummary& summary,
                     const std::set<std::string>& weights, int ranks);

// What ShardNet records in each net. `id` is the same only for nets that belong together.
struct Stamp {
  int64_t ranks = 0;  // 0 for any other net
  int64_t id = 0;
};
Stamp StampOf(const NetDef& net);

}  // namespace doppio::sharding
