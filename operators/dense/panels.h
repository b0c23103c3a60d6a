#pragma once

#include <algorithm>
#include <cstdint>

#include "doppio/operators/dense/block_copy.h"
#include "doppio/operators/dense/gemm.h"
#include "doppio/utils/host_device.h"

// The layouts in which the CPU's kernels read factors best.
namespace doppio {

inline const void* Advance(const void* data, DataType dtype, int64_t elements) {
  return static_cast<const char*>(data) + elements * SizeOf(dtype);
}

// A stride for rows of `count` elements that spreads them evenly over the sets of a cache: an odd
// number of cache lines.
template <class S>
constexpr int64_t OddLines(int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(S);
  return (CeilDiv(count, kLine) | 1) * kLine;
}

// Copies `depth` by `columns` of `b`, which holds `dtype`, into consecutive row-major panels of
// `width`. A last panel that is less than half full is padded with zeros.
template <class S>
void PackPanels(const GemmFactor& b, DataType dtype, const BlockCopies& copies, int64_t depth,
                int64_t columns, int64_t width, S* panels) {
  if (const int64_t rest = columns % width; rest > 0 && rest < width / 2) {
    std::fill_n(panels + (columns - rest) * depth, width * depth, S{0});
  }
  if (b.column_stride != 1) {
    for (int64_t j = 0; j < columns; j += width) {
      copies.widen_transposed(panels + j * depth, width,
                              Advance(b.data, dtype, j * b.column_stride), b.column_stride,
                              std::min(width, columns - j), depth);
    }
    return;
  }
  // A few rows at a time, which the prefetcher can follow.
  constexpr int64_t kRows = 16;
  for (int64_t k = 0; k < depth; k += kRows) {
    for (int64_t j = 0; j < columns; j += width) {
      copies.widen(panels + j * depth + k * width, width,
                   Advance(b.data, dtype, k * b.row_stride + j), b.row_stride,
                   std::min(kRows, depth - k), std::min(width, columns - j));
    }
  }
}

}  // namespace doppio
