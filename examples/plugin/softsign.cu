#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "softsign.h"

namespace example {
namespace {

const doppio::Registration kRegistration([](doppio::Registry& registry) {
  registry.ImplementCuda<SoftsignOp<doppio::CUDAContext>>("Softsign");
});

}  // namespace
}  // namespace example
