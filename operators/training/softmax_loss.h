#pragma once

#include <cmath>
#include <limits>

#include "doppio/operators/dense/rowwise.h"
#include "doppio/operators/training/checks.h"
#include "doppio/operators/training/classes.h"

// SoftmaxWithLoss and its gradient.
namespace doppio::training {

// The loss is the sum over the rows of their own loss times Weight(row), times Factor().
template <class S>
struct Averaging {
  DOPPIO_HD S Weight(int64_t row) const { return weights ? weights[row] : 1; }
  DOPPIO_HD S Factor() const {
    const S divisor = total_weight ? *total_weight : rows;
    return divisor == 0 ? 0 : scale / divisor;
  }

  const S* weights;
  const S* total_weight;
  S rows;
  S scale;
};

// What both operators take from their arguments, logits and weights.
class SoftmaxLossPlan {
 public:
  explicit SoftmaxLossPlan(const Arguments& args)
      : label_prob_(args.Bool("label_prob")),
        by_batch_size_(args.Bool("average_by_batch_size")),
        given_axis_(args.Int("axis")),
        scale_(args.Float("scale")) {}

  void Plan(const Operands& io, bool weighted) {
    const Tensor& logits = io.input(0);
    axis_ = CanonicalAxis(given_axis_, logits.rank());
    matrix_ = Matrix::Of(logits.shape(), axis_);
    weights_ = weighted ? &io.input(2) : nullptr;
    if (!weighted || by_batch_size_) return;
    total_.Resize(logits.dtype(), {}, logits.device());
    sum_.Plan(Reduction::kSum, total_, Dims(weights_->rank(), 1), *weights_);
  }

  template <class S, class Context>
  Averaging<S> SumWeights(Context& context) {
    const bool by_weight = weights_ && !by_batch_size_;
    if (by_weight) sum_.Run(context);
    return {weights_ ? weights_->data<S>() : nullptr, by_weight ? total_.data<S>() : nullptr,
            static_cast<S>(matrix_.rows), scale_};
  }

  bool label_prob() const { return label_prob_; }
  int axis() const { return axis_; }
  Matrix matrix() const { return matrix_; }

 private:
  bool label_prob_;
  bool by_batch_size_;
  int64_t given_axis_;
  float scale_;
  int axis_ = 0;
  Matrix matrix_;
  const Tensor* weights_ = nullptr;
  Tensor total_;
  AxisReducer sum_;
};

template <class S>
struct LabelLoss {
  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t label = labels[row];
    losses[row] = label < 0 ? 0 : averaging.Weight(row) * Loss(row * labels.limit, label);
  }

  // For every class c, the loss is logits[c] - logits[label] - log(softmax[c]). The label's own
  // probability serves unless it has underflowed, and then the largest does.
  DOPPIO_HD S Loss(int64_t first, int64_t label) const {
    const S* p = softmax + first;
    if (!(p[label] < std::numeric_limits<S>::min())) return -std::log(p[label]);
    int64_t best = 0;
    for (int64_t c = 1; c < labels.limit; ++c) best = p[c] > p[best] ? c : best;
    return logits[first + best] - logits[first + label] - std::log(p[best]);
  }

  IndexReader labels;
  Averaging<S> averaging;
  const S* logits;
  const S* softmax;
  S* losses;
};

// Weighs the loss of a row, and checks that its labels are a distribution, as the gradient assumes.
template <class S>
struct CheckDistribution {
  // Enough for labels that were rounded to bfloat16.
  static constexpr S kSlack = 0.01;

  DOPPIO_HD void operator()(int64_t row) const {
    if (!(least[row] >= 0 && std::fabs(sums[row] - 1) <= kSlack)) fault.Report(row, 0);
    losses[row] *= averaging.Weight(row);
  }

  FaultSink fault;
  Averaging<S> averaging;
  const S* least;
  const S* sums;
  S* losses;
};

template <class S>
struct FinishAverage {
  DOPPIO_HD void operator()(int64_t) const { *loss *= averaging.Factor(); }

  Averaging<S> averaging;
  S* loss;
};

template <class Context>
class SoftmaxWithLossOp final : public WideOp<Context> {
 public:
  explicit SoftmaxWithLossOp(const Arguments& args) : plan_(args) {}

 private:
  // A statistic of each row of the labels.
  struct LabelStatistic {
    void Plan(Reduction kind, const Tensor& labels, int axis) {
      const Dims shape = labels.shape().slice(0, axis) + Dims(labels.rank() - axis, 1);
      values.Resize(labels.dtype(), shape, labels.device());
      reducer.Plan(kind, values, shape, labels);
    }

    Tensor values;
    AxisReducer reducer;
  };

  void PlanWide(const Operands& io, Context& context) override {
    plan_.Plan(io, io.num_inputs() == 3);
    const auto [rows, width] = plan_.matrix();
    losses_.Resize(io.input(0).dtype(), {rows}, context.device());
    sum_.Plan(Reduction::kSum, io.output(1), {1}, losses_);
    if (!plan_.label_prob()) return;
    cross_entropy_.Plan(Reduction::kSum, losses_, width);
    const Tensor& labels = io.input(1);
    const int axis = labels.shape() == io.input(0).shape() ? plan_.axis() : 1;
    least_.Plan(Reduction::kMin, labels, axis);
    sums_.Plan(Reduction::kSum, labels, axis);
  }

  void RunWide(const Operands& io, Context& context) override {
    const Tensor& logits = io.input(0);
    RowwiseProblem softmax = {RowFormula::kSoftmax, logits.dtype(), plan_.matrix().rows,
                              plan_.matrix().width};
    softmax.operands.in[0] = logits.raw_data();
    softmax.operands.out[0] = io.output(0).raw_mutable_data();
    RunRowwise(context, softmax);
    Dispatch(WideTypes{}, logits.dtype(), [&]<class S>() {
      const Averaging<S> averaging = plan_.SumWeights<S>(context);
      WeighLosses(io, context, averaging);
      sum_.Run(context);
      ForEachIndex(context, 1, 0, FinishAverage<S>{averaging, io.output(1).mutable_data<S>()});
    });
  }

  template <class S>
  void WeighLosses(const Operands& io, Context& context, const Averaging<S>& averaging) {
    const auto [rows, width] = plan_.matrix();
    S* losses = losses_.mutable_data<S>();
    if (!plan_.label_prob()) {
      return ForEachIndex(context, rows, 4 * kLabelCost,
                          LabelLoss<S>{GuardLabels(context, io, width), averaging,
                                       io.input(0).data<S>(), io.output(0).data<S>(), losses});
    }
    cross_entropy_.Run(context, CrossEntropy{}, io.output(0), io.input(1));
    least_.reducer.Run(context);
    sums_.reducer.Run(context);
    const FaultSink fault = context.Guard(
        {1,
         "has no distribution in row {position}: the values must be at least 0 and add up to 1"});
    ForEachIndex(context, rows, kLabelCost,
                 CheckDistribution<S>{fault, averaging, least_.values.template data<S>(),
                                      sums_.values.template data<S>(), losses});
  }

  SoftmaxLossPlan plan_;
  Tensor losses_;
  AxisReducer sum_;
  RowLoss cross_entropy_;
  LabelStatistic least_;
  LabelStatistic sums_;
};

template <class S>
struct WriteRowFactor {
  DOPPIO_HD void operator()(int64_t row) const {
    factors[row] = *gradient * averaging.Factor() * averaging.Weight(row);
  }

  Averaging<S> averaging;
  const S* gradient;
  S* factors;
};

template <class S>
struct SubtractLabel {
  DOPPIO_HD void operator()(int64_t row, int64_t at) const {
    dx[at] = (softmax[at] - 1) * factors[row * factor_step];
  }

  const S* softmax;
  const S* factors;
  int64_t factor_step;
  S* dx;
};

template <class Context>
class SoftmaxWithLossGradientOp final : public WideOp<Context> {
 public:
  explicit SoftmaxWithLossGradientOp(const Arguments& args) : plan_(args) {}

 private:
  void PlanWide(const Operands& io, Context&) override { plan_.Plan(io, io.num_inputs() == 5); }

  void RunWide(const Operands& io, Context& context) override {
    Dispatch(WideTypes{}, io.input(0).dtype(), [&]<class S>() { RunAs<S>(io, context); });
  }

  template <class S>
  void RunAs(const Operands& io, Context& context) {
    const auto [rows, width] = plan_.matrix();
    const S* softmax = io.input(io.num_inputs() - 2).data<S>();
    const S* gradient = io.input(io.num_inputs() - 1).data<S>();
    S* dx = io.output(0).mutable_data<S>();
    // Rows with no weights share one factor.
    const bool weighted = io.num_inputs() == 5;
    const Matrix scaled = weighted ? plan_.matrix() : Matrix{1, rows * width};
    S* factors = factors_.Reserve<S>(context.device(), scaled.rows);
    ForEachIndex(context, scaled.rows, kLabelCost,
                 WriteRowFactor<S>{plan_.SumWeights<S>(context), gradient, factors});
    if (plan_.label_prob()) {
      return Map(context, ScaledDifference{},
                 {kDataTypeOf<S>,
                  scaled.rows,
                  scaled.width,
                  {softmax, io.input(1).raw_data(), factors},
                  {dx}});
    }
    Map(context, ScaledRows{},
        {kDataTypeOf<S>, scaled.rows, scaled.width, {softmax, factors}, {dx}});
    ForEachLabel(context, GuardLabels(context, io, width), rows,
                 SubtractLabel<S>{softmax, factors, weighted ? 1 : 0, dx});
  }

  SoftmaxLossPlan plan_;
  Scratch factors_;
};

}  // namespace doppio::training
