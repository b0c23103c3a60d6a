#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/shape/common.h"

// Operators that keep the order of the elements, and differ only in their shape functions.
namespace doppio {

// All but Reshape are a PassThroughOp.
inline constexpr const char* kReshapingOperators[] = {
    "Alias", "Copy", "ExpandDims", "Flatten", "FlattenToVec", "ResizeLike", "Squeeze"};

template <class Context>
class ReshapeOp final : public Operator<Context> {
 public:
  void Run(const Operands& io, Context& context) override {
    const Tensor* input[] = {&io.input(0)};
    Tensor* output[] = {&io.output(0)};
    PassThroughOp<Context>().Run({input, output, {}, {}}, context);
    if (io.num_outputs() > 1) StoreInts(io.output(1), io.input(0).shape());
  }
};

}  // namespace doppio
