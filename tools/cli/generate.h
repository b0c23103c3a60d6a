#pragma once

#include "doppio/core/net.h"
#include "doppio/core/tensor.h"

namespace doppio::cli {

bool PassesTypeCheck(const Net& net);

// What input `position` of the operator might be, the likeliest first. `known` has the types of its
// other inputs.
std::vector<TensorType> InputCandidates(const OperatorDef& op, int position,
                                        const std::map<int, TensorType>& known);

// Makes up seeded values, of --batch_size examples, for the inputs of `net` that are empty in the
// workspace, and feeds them. Ids are valid for their tables, and lengths fit their ids. Leaves out
// an input whose first reader does not tell its shape.
NamedTensors GenerateInputs(const NetDef& def, const Net& net, Workspace& workspace);

}  // namespace doppio::cli
