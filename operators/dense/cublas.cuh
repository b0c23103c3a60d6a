#pragma once

#include "doppio/operators/dense/gemm.h"

namespace doppio {

// Queues c = a * b, or c += a * b, and leaves the bias and Relu to the caller. No size may be 0.
// The first call loads cuBLAS, and the first on each stream makes its handle.
void MultiplyWithCublas(Device device, const Gemm& gemm, bool adds);

}  // namespace doppio
