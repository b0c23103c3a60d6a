#include "doppio/api/training.h"

#include "doppio/operators/autograd/optimizer.h"

namespace doppio {

NetSpec AddGradients(const NetSpec& forward, const GradientRequest& request,
                     std::vector<Gradient>* gradients) {
  BackwardNet backward = AddGradients(static_cast<const NetDef&>(forward), request);
  if (gradients) *gradients = std::move(backward.gradients);
  return NetSpec(std::move(backward.net));
}

NetSpec MakeTrainingNet(const NetSpec& forward, TrainingRequest request, NetSpec& init) {
  if (request.weights.empty()) request.weights = WeightTypes(init, {});
  return NetSpec(MakeTrainingNet(static_cast<const NetDef&>(forward), request, init.def()));
}

}  // namespace doppio
