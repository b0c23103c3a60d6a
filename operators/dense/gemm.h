#pragma once

#include <cstdint>

#include "doppio/core/context.h"
#include "doppio/core/storage.h"
#include "doppio/core/tensor.h"

namespace doppio {

// A factor of a product: a contiguous row-major matrix or the transpose of one, or a batch of them.
// Strides are in elements.
struct GemmFactor {
  // Contiguous rows of `columns` elements.
  static GemmFactor Rows(const void* data, int64_t columns) { return {data, columns, 1}; }

  GemmFactor Transposed(bool transpose = true) const {
    return transpose ? GemmFactor{data, column_stride, row_stride, batch_stride} : *this;
  }

  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;
};

// c = a * b + bias, `batch` times over. All operands have one of FloatTypes, and the 16-bit ones
// are multiplied and added in float.
struct Gemm {
  DataType dtype = DataType::kFloat;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  GemmFactor a = {};  // m by k
  GemmFactor b = {};  // k by n
  // n values that are added to each row, or null. Not for batches.
  const void* bias = nullptr;
  // m by n, contiguous and row-major. It overlaps no other operand.
  void* c = nullptr;
  int64_t batch = 1;
  int64_t c_batch_stride = 0;
  // Whether Relu is applied to c. Not for batches.
  bool rectify = false;
};

// On the CPU the order of a sum depends on the shapes, the instruction set and the share of zeros
// in `a`, but not on the thread count. `scratch` is for 16-bit floats and very long sums.
void RunGemm(CPUContext& context, const Gemm& gemm, Scratch& scratch);
void RunGemm(CUDAContext& context, const Gemm& gemm, Scratch& scratch);

}  // namespace doppio
