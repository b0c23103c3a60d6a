#pragma once

#include <cstdint>

#include "doppio/operators/dense/gemm_kernels.h"

// The product for a left factor with many zeros, as Relu and its gradient leave. Where half are
// zero it is about 1.5 times as fast as the panel kernel.
namespace doppio {

// Whether the result is wide enough for the sums of one row to keep a core busy, and deep enough to
// pay for finding the zeros.
bool SuitsSkipping(int64_t columns, int64_t depth);

// The rows that share one pass over the right factor.
inline constexpr int64_t kSkippingRows = 16 * kTileRows;

// Adds up, for each row of the left factor, the rows of the right one that its nonzero elements
// name. Both factors are row-major, and there are a vector of columns or more. The right one is
// best aligned, with a stride of OddLines.
//
// Zero times infinity is NaN, so nothing is skipped unless `right_is_finite`.
void MultiplySkippingZeros(const GemmBlock<float>& block, bool right_is_finite);

bool AllFinite(const float* values, int64_t stride, int64_t rows, int64_t columns);

}  // namespace doppio
