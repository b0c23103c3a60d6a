#pragma once

#include <cstdint>

#include "doppio/core/data_type.h"

// The innermost loops of the CPU's matrix product. gemm.cc cuts a product into their blocks.
namespace doppio {

// out = left * right + addend, in float or double. Strides are in elements.
template <class S>
struct GemmBlock {
  GemmBlock Rows(int64_t begin, int64_t end) const {
    GemmBlock part = *this;
    part.rows = end - begin;
    part.left += begin * left_row_stride;
    if (addend) part.addend += begin * addend_stride;
    part.out += begin * out_stride;
    return part;
  }

  // For a right factor that holds S.
  GemmBlock Columns(int64_t begin, int64_t end) const {
    GemmBlock part = *this;
    part.columns = end - begin;
    part.right = static_cast<const S*>(right) + begin * right_column_stride;
    if (addend) part.addend += begin;
    part.out += begin;
    return part;
  }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  const S* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const void* right;
  int64_t right_depth_stride;
  int64_t right_column_stride;
  // Null, a bias with a stride of 0, or `out` itself.
  const S* addend;
  int64_t addend_stride;
  S* out;
  int64_t out_stride;
  // Whether negative results become 0, as by Relu.
  bool rectify = false;
  // For the panel kernel and whole panels: null, or room for `right`. The first rows then leave a
  // packed copy there, which the others read.
  S* copy = nullptr;
};

// The rows that the panel kernel takes at once.
inline constexpr int kTileRows = 6;

template <class S>
struct GemmKernels {
  // A panel is two vectors wide.
  int64_t lanes;

  // Sums outer products. `right` holds S in panels whose rows are contiguous: the one that starts
  // at column j is at j * right_column_stride. A row-major matrix is such a thing as it stands,
  // except that a last panel narrower than a vector must be padded to one.
  void (*panels)(const GemmBlock<S>&);

  // Takes dot products, so it needs no packing where both depth strides are 1, as in a fully
  // connected layer. `right` holds the stored type, and the depth is a vector or more.
  void (*dots)(const GemmBlock<S>&);
};

// The kernels for a right factor stored as `dtype`, whose ComputeType is S.
template <class S>
GemmKernels<S> GemmKernelsFor(DataType dtype);

}  // namespace doppio
