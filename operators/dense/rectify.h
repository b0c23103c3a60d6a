#pragma once

#include "doppio/operators/dense/gemm.h"

namespace doppio {

template <class T>
struct RectifyElement {
  DOPPIO_HD void operator()(int64_t i) const {
    if (static_cast<ComputeType<T>>(values[i]) < 0) values[i] = Convert<T>(0.0F);
  }

  T* values;
};

// Applies Relu to the result of a product, in a pass of its own.
template <class Context>
void RectifyResult(Context& context, const Gemm& gemm) {
  Dispatch(FloatTypes{}, gemm.dtype, [&]<class T>() {
    ForEachIndex(context, gemm.m * gemm.n, sizeof(T), RectifyElement<T>{static_cast<T*>(gemm.c)});
  });
}

}  // namespace doppio
