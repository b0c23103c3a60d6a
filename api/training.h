#pragma once

#include "doppio/api/net_spec.h"
#include "doppio/operators/autograd/requests.h"

// With Bazel, these two are in //api:training, which links the families that gradients use.
namespace doppio {

// The net followed by its backward pass, in which the gradient of blob `x` is `x_grad`. If
// `gradients` is given, it gets the names of them all; see Gradient.
NetSpec AddGradients(const NetSpec& forward, const GradientRequest& request,
                     std::vector<Gradient>* gradients = nullptr);

// A net of which each run is one step downhill, and whose one output is the loss. Appends to `init`
// the operators that make the optimizer's state. If the request lists no weights, they are the
// blobs that `init` makes.
NetSpec MakeTrainingNet(const NetSpec& forward, TrainingRequest request, NetSpec& init);

}  // namespace doppio
