#pragma once

#include <set>
#include <string>
#include <vector>

#include "doppio/operators/sharding/flow.h"

namespace doppio::sharding {

// A matrix of weights that lookups read, and all that goes where it goes.
struct Table {
  std::string name;
  // The table and its optimizer's state.
  std::set<std::string> blobs;
  std::set<int> lookups;
  // The operators that work out its gradient and update it.
  std::set<int> updates;
  int64_t bytes = 0;
  // The ids of one batch, and about the bytes that they fetch.
  int64_t ids = 0;
  int64_t traffic = 0;
  // -1 if every rank needs it, and then `obstacle` says why.
  int rank = -1;
  std::string obstacle;
};

// Finds the tables among `weights`, and deals them out so that no rank has much more than its share
// of either the bytes or the traffic.
std::vector<Table> PlaceTables(const Flow& flow, const std::set<std::string>& weights, int ranks);

// For the gradient operator of a lookup, the input that is the gradient of its output; else -1.
int PooledGradientInput(const OperatorDef& op);

}  // namespace doppio::sharding
