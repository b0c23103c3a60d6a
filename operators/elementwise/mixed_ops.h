#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/elementwise/map.h"

// The operators whose operands differ in type: the casts and Where.
namespace doppio {

inline constexpr float kLargestHalf = 65504;

// The CPU kernel that converts between two types. It has no function if they are the same.
VectorKernel FindCastKernel(DataType to, DataType from);
// The CPU kernel that picks between two values of `dtype` by a bool.
VectorKernel FindWhereKernel(DataType dtype);

template <class Context>
class CastOp;

// Converts to the type that the shape function gave the output.
template <>
class CastOp<CPUContext> final : public Operator<CPUContext> {
 public:
  // With `clip`, values are first limited to the finite range of float16.
  explicit CastOp(bool clip = false) : clip_(clip) {}

  void Plan(const Operands& io, CPUContext&) override;
  void Run(const Operands&, CPUContext&) override;

 private:
  bool clip_;
  bool vectorised_ = false;
  ElementwiseLoop loop_;
  TensorIterator iter_;
};

template <class Context>
std::unique_ptr<Operator<Context>> MakeFloatToHalfOp(const Arguments& args) {
  return std::make_unique<CastOp<Context>>(args.Bool("clip"));
}

template <class Context>
class CastLikeOp final : public Operator<Context> {
 public:
  void Plan(const Operands& io, Context& context) override {
    if (Converts(io)) cast_.Plan(io.first_inputs(1), context);
  }
  void Run(const Operands& io, Context& context) override {
    if (Converts(io)) return cast_.Run(io.first_inputs(1), context);
    PassThroughOp<Context>().Run(io, context);
  }

 private:
  static bool Converts(const Operands& io) { return io.input(0).dtype() != io.output(0).dtype(); }

  CastOp<Context> cast_;
};

// Iterates over Where's operands. A condition with one value for each row is repeated along it.
TensorIterator IterateOverWhere(const Operands& io);

}  // namespace doppio
