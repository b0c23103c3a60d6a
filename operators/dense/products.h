#pragma once

#include <cstdint>
#include <tuple>

#include "doppio/core/operator.h"
#include "doppio/operators/dense/gemm.h"
#include "doppio/operators/reduce/reduce_axes.h"

// The operators that are matrix products.
namespace doppio {

// A tensor seen as a matrix whose columns are the dimensions from an axis on, or as its transpose.
struct MatrixShape {
  MatrixShape() = default;
  MatrixShape(int64_t stored_rows, int64_t stored_columns, bool transposed)
      : rows(transposed ? stored_columns : stored_rows),
        columns(transposed ? stored_rows : stored_columns),
        transposed(transposed) {}
  MatrixShape(const Dims& shape, int64_t axis, const char* axis_name, bool transposed);

  GemmFactor Factor(const void* data) const {
    return GemmFactor::Rows(data, transposed ? rows : columns).Transposed(transposed);
  }

  int64_t rows = 0;
  int64_t columns = 0;
  bool transposed = false;
};

// The two factors of a product, as the first two inputs of an operator.
struct FactorShapes {
  // The product of the first two inputs, into the first output.
  Gemm ToGemm(const Operands& io) const;

  MatrixShape a;
  MatrixShape b;
};

enum class ProductKind { kFC, kFCTransposed, kMatMul };

// How the arguments of an operator flatten its first two inputs into factors.
class Flattening {
 public:
  Flattening(ProductKind kind, const Arguments& args);

  FactorShapes Apply(const Dims& a, const Dims& b) const {
    return {{a, axis_a_, axis_a_name_, trans_a_}, {b, axis_b_, axis_b_name_, trans_b_}};
  }

 private:
  const char* axis_a_name_;
  const char* axis_b_name_;
  int64_t axis_a_;
  int64_t axis_b_;
  bool trans_a_;
  bool trans_b_;
};

// FC, FCTransposed and MatMul, and the first two with the Relu that follows them.
template <class Context, ProductKind kKind, bool kRectifies = false>
class ProductOp final : public Operator<Context> {
 public:
  explicit ProductOp(const Arguments& args) : flattening_(kKind, args) {}

  void Plan(const Operands& io, Context&) override {
    shapes_ = flattening_.Apply(io.input(0).shape(), io.input(1).shape());
  }

  void Run(const Operands& io, Context& context) override {
    Gemm gemm = shapes_.ToGemm(io);
    if (kKind != ProductKind::kMatMul) gemm.bias = io.input(2).raw_data();
    gemm.rectify = kRectifies;
    RunGemm(context, gemm, scratch_);
  }

  double Flops(const Operands& io) const override {
    return 2.0 * io.output(0).numel() * shapes_.a.columns;
  }

 private:
  Flattening flattening_;
  FactorShapes shapes_;
  Scratch scratch_;
};

// FCGradient and FCTransposedGradient.
template <class Context, ProductKind kKind>
class FCGradientOp final : public Operator<Context> {
 public:
  explicit FCGradientOp(const Arguments& args) : flattening_(kKind, args) {}

  void Plan(const Operands& io, Context&) override {
    shapes_ = flattening_.Apply(io.input(0).shape(), io.input(1).shape());
    Dims last_axis(io.input(2).rank(), 1);
    last_axis.back() = shapes_.b.columns;
    bias_gradient_.Plan(Reduction::kSum, io.output(1), last_axis, io.input(2));
  }

  void Run(const Operands& io, Context& context) override {
    const Gemm forward = shapes_.ToGemm(io);
    const auto [dtype, m, n, k] = std::tuple(forward.dtype, forward.m, forward.n, forward.k);
    const GemmFactor dy = GemmFactor::Rows(io.input(2).raw_data(), n);
    void* dw = io.output(0).raw_mutable_data();
    if (kKind == ProductKind::kFC) {
      RunGemm(context, {dtype, n, k, m, dy.Transposed(), forward.a, nullptr, dw}, scratch_);
    } else {
      RunGemm(context, {dtype, k, n, m, forward.a.Transposed(), dy, nullptr, dw}, scratch_);
    }
    bias_gradient_.Run(context);
    if (io.num_outputs() == 3) {
      void* dx = io.output(2).raw_mutable_data();
      RunGemm(context, {dtype, m, k, n, dy, forward.b.Transposed(), nullptr, dx}, scratch_);
    }
  }

  double Flops(const Operands& io) const override {
    return 2.0 * (io.num_outputs() - 1) * io.input(2).numel() * shapes_.a.columns;
  }

 private:
  Flattening flattening_;
  FactorShapes shapes_;
  AxisReducer bias_gradient_;
  Scratch scratch_;
};

// A batch of products, broadcast as by numpy.matmul, as few strided batches as will cover it.
class BatchedProducts {
 public:
  explicit BatchedProducts(const Arguments& args)
      : trans_a_(args.Bool("trans_a")), trans_b_(args.Bool("trans_b")) {}

  // The last two dimensions of each. A vector is a row on the left and a column on the right.
  FactorShapes Factors(const Dims& a, const Dims& b) const;

  void Plan(const Operands& io);
  void ForEachBatch(const Operands& io, FunctionRef<void(const Gemm&)> run) const;

 private:
  // A batch dimension, or several that merge. Strides are in elements.
  struct Loop {
    int64_t size = 1;
    int64_t a_stride = 0;
    int64_t b_stride = 0;
    int64_t c_stride = 0;
  };

  bool trans_a_;
  bool trans_b_;
  FactorShapes shapes_;
  Loop batch_;
  InlineVector<Loop, kMaxRank> outer_;
  int64_t num_batches_ = 0;
};

template <class Context>
class BatchMatMulOp final : public Operator<Context> {
 public:
  explicit BatchMatMulOp(const Arguments& args) : products_(args) {}

  void Plan(const Operands& io, Context&) override { products_.Plan(io); }

  void Run(const Operands& io, Context& context) override {
    products_.ForEachBatch(io, [&](const Gemm& gemm) { RunGemm(context, gemm, scratch_); });
  }

  double Flops(const Operands& io) const override {
    return 2.0 * io.output(0).numel() *
           products_.Factors(io.input(0).shape(), io.input(1).shape()).a.columns;
  }

 private:
  BatchedProducts products_;
  Scratch scratch_;
};

}  // namespace doppio
