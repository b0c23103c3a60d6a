#pragma once

#include "doppio/core/context.h"
#include "doppio/core/elementwise_loop.h"
#include "doppio/core/tensor_iterator.h"
#include "doppio/operators/elementwise/formulas.h"

namespace doppio {

// Starts an iterator in which every operand keeps its type.
inline TensorIterator::Builder IterateInto(Tensor& out) {
  TensorIterator::Builder builder;
  builder.keep_types().add_output(out);
  return builder;
}

// The formula's kernel for inputs of `dtype`, on the best instruction set.
VectorKernel FindVectorKernel(const Formula& formula, DataType dtype);

// Applies a formula over an iterator, whose inputs have one of the formula's types.
template <class Context>
class Map;

template <>
class Map<CPUContext> {
 public:
  void Plan(const Formula& formula, const TensorIterator& iter) {
    constants_ = formula.constants;
    loop_.Plan(iter, FindVectorKernel(formula, iter.dtype(1)));
  }
  void Run() const { loop_.Run(&constants_); }
  void RunPart(Range range) const { loop_.RunPart(range, &constants_); }

 private:
  ElementwiseLoop loop_;
  Constants constants_;
};

template <>
class Map<CUDAContext> {
 public:
  void Plan(const Formula& formula, const TensorIterator& iter);
  void Run() const { launch_(iter_, formula_); }

 private:
  void (*launch_)(const TensorIterator&, const Formula&) = nullptr;
  Formula formula_;
  TensorIterator iter_;
};

}  // namespace doppio
