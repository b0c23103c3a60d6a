#pragma once

#include "doppio/operators/reduce/reduce_axes.h"
#include "doppio/operators/training/map.h"
#include "doppio/operators/training/wide_op.h"

// The losses that compare two tensors element by element, and AveragedLoss.
namespace doppio::training {

SigmoidWeights ParseSigmoidWeights(const Arguments& args);

template <class Formula>
inline constexpr bool kIsSigmoid = requires(Formula formula) { formula.weights; };

template <class Formula>
Formula ParseLoss(const Arguments& args) {
  Formula formula = {};
  if constexpr (kIsSigmoid<Formula>) formula.weights = ParseSigmoidWeights(args);
  return formula;
}

// The width of `matrix` as one row for each element of `per_row`.
inline int64_t WidthOf(const Tensor& matrix, const Tensor& per_row) {
  return per_row.numel() > 0 ? matrix.numel() / per_row.numel() : 0;
}

// The sum or the mean, over each row, of a formula of two tensors.
class RowLoss {
 public:
  void Plan(Reduction kind, Tensor& losses, int64_t width) {
    losses_ = &losses;
    width_ = width;
    if (width == 1) return;
    terms_.Resize(losses.dtype(), {losses.numel(), width}, losses.device());
    reducer_.Plan(kind, losses, {losses.numel(), 1}, terms_);
  }

  template <class Context>
  void Run(Context& context, const DenseFormula& formula, const Tensor& x, const Tensor& y) {
    Tensor& terms = width_ == 1 ? *losses_ : terms_;
    Map(context, formula,
        {x.dtype(),
         losses_->numel(),
         width_,
         {x.raw_data(), y.raw_data()},
         {terms.raw_mutable_data()}});
    if (width_ != 1) reducer_.Run(context);
  }

 private:
  Tensor* losses_ = nullptr;
  int64_t width_ = 0;
  Tensor terms_;
  AxisReducer reducer_;
};

template <class Context, class Formula>
class RowLossOp final : public WideOp<Context> {
 public:
  explicit RowLossOp(const Arguments& args) : formula_(ParseLoss<Formula>(args)) {}

 private:
  void PlanWide(const Operands& io, Context&) override {
    loss_.Plan(kIsSigmoid<Formula> ? Reduction::kMean : Reduction::kSum, io.output(0),
               WidthOf(io.input(0), io.output(0)));
  }

  void RunWide(const Operands& io, Context& context) override {
    loss_.Run(context, formula_, io.input(0), io.input(1));
  }

  DenseFormula formula_;
  RowLoss loss_;
};

template <class Context, class Formula>
class RowLossGradientOp final : public WideOp<Context> {
 public:
  explicit RowLossGradientOp(const Arguments& args) : formula_(ParseLoss<Formula>(args)) {}

 private:
  void RunWide(const Operands& io, Context& context) override {
    // Only the sigmoid loss takes the gradient first, and is a mean.
    constexpr int kFirst = kIsSigmoid<Formula> ? 1 : 0;
    const Tensor& x = io.input(kFirst);
    const Tensor& gradient = io.input(kIsSigmoid<Formula> ? 0 : 2);
    if (x.numel() == 0) return;
    MapOperands operands = {x.dtype(),
                            gradient.numel(),
                            WidthOf(x, gradient),
                            {x.raw_data(), io.input(kFirst + 1).raw_data(), gradient.raw_data()}};
    for (int i = 0; i < io.num_outputs(); ++i) operands.out[i] = io.output(i).raw_mutable_data();
    if (kIsSigmoid<Formula>) operands.rate = {1.0 / operands.width};
    Map(context, formula_, operands);
  }

  DenseFormula formula_;
};

template <class Context>
class AveragedLossOp final : public Operator<Context> {
 public:
  void Plan(const Operands& io, Context&) override {
    mean_.Plan(Reduction::kMean, io.output(0), Dims(io.input(0).rank(), 1), io.input(0));
  }
  void Run(const Operands&, Context& context) override { mean_.Run(context); }

 private:
  AxisReducer mean_;
};

template <class Context>
void FillWith(Context& context, Tensor& tensor, const Scalar& value, double factor = 1) {
  Map(context, Fill{{}, factor},
      {tensor.dtype(), 1, tensor.numel(), {}, {tensor.raw_mutable_data()}, value});
}

template <class Context>
class AveragedLossGradientOp final : public WideOp<Context> {
  void RunWide(const Operands& io, Context& context) override {
    Tensor& out = io.output(0);
    if (out.numel() == 0) return;
    FillWith(context, out, Scalar::Of(io.input(1)), 1.0 / out.numel());
  }
};

}  // namespace doppio::training
