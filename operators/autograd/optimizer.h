#pragma once

#include <map>
#include <string>

#include "doppio/core/workspace.h"
#include "doppio/operators/autograd/backward.h"

namespace doppio {

// Returns a net of which each run is one step downhill, and whose one output is the loss. Appends
// to `init` the operators that make the optimizer's state.
//
// A table that only lookups read is updated in just the rows that they name, and a repeated id
// counts as one row with the sum of its gradients. kRowwiseAdagrad keeps one moment for each row of
// such a table, and is kAdagrad for the other weights.
NetDef MakeTrainingNet(const NetDef& forward, const TrainingRequest& request, NetDef& init);

// The types of the blobs that an init net makes. It runs only if its shape functions do not tell.
std::map<std::string, TensorType> WeightTypes(const NetDef& init, NetOptions options);

// The loss that MakeTrainingNet has recorded in a net, or nothing.
std::string LossOf(const NetDef& net);

}  // namespace doppio
