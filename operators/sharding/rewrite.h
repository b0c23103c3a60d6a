#pragma once

#include <string>
#include <vector>

#include "doppio/operators/sharding/flow.h"
#include "doppio/operators/sharding/rank_nets.h"
#include "doppio/operators/sharding/tables.h"

namespace doppio::sharding {

// Writes each operator of the net where it belongs, with the exchanges that its inputs need.
//
// A table's operators run on its rank, for the whole batch. One that treats the rows of a batch
// apart runs on each rank's share. Any other runs on every rank with its inputs whole, which is
// always right. A blob keeps its name only where it is whole.
//
// Returns the blobs that are gathered to that end.
Names Rewrite(const Flow& flow, const std::vector<Table>& tables, RankNets& nets);

}  // namespace doppio::sharding
