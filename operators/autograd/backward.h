#pragma once

#include <vector>

#include "doppio/operators/autograd/requests.h"
#include "doppio/proto/doppio.pb.h"

namespace doppio {

struct BackwardNet {
  // The forward operators, and then the backward ones. Its outputs include the gradients.
  NetDef net;
  std::vector<Gradient> gradients;
};

// Adds the backward pass to a net. It needs no shapes, and the result serves for all of them. A
// gradient is right or refused: an Error names the operator that stands in the way.
BackwardNet AddGradients(const NetDef& forward, const GradientRequest& request);

}  // namespace doppio
