#pragma once

#include "doppio/operators/shape/common.h"
#include "doppio/operators/training/losses.h"

// The operators that take a class label for each row, and MakeTwoClass, which makes such rows.
namespace doppio::training {

// The labels are the operator's second input.
inline IndexReader GuardLabels(DeviceContext& context, const Operands& io, int64_t classes) {
  const Tensor& labels = io.input(1);
  const ValueCheck check = {1, "has {value} at position {position}, but there are {limit} classes",
                            classes};
  return {labels.raw_data(), labels.dtype() == DataType::kInt64, false, classes,
          context.Guard(check)};
}

// What the work on one label of a row weighs, in bytes.
inline constexpr int64_t kLabelCost = 16;

template <class Body>
struct AtLabel {
  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t label = labels[row];
    if (label >= 0) body(row, row * labels.limit + label);
  }

  IndexReader labels;
  Body body;
};

// Calls body(row, at) for those of the rows [begin, end) whose label is in range, where `at` is the
// label's element of the matrix. The loop is a few instructions long, so it reads labels by type.
template <class Body>
void VisitLabels(const IndexReader& labels, int64_t begin, int64_t end, const Body body) {
  const auto visit = [&, width = labels.limit](const auto* values) {
#ifndef __CUDACC__
#pragma GCC unroll 4
#endif
    for (int64_t row = begin; row < end; ++row) {
      const int64_t label = values[row];
      if (static_cast<uint64_t>(label) < static_cast<uint64_t>(width)) [[likely]] {
        body(row, row * width + label);
      } else {
        // Only the first counts, and the result is lost.
        return labels.sink.Report(row, label);
      }
    }
  };
  if (labels.wide) return visit(static_cast<const int64_t*>(labels.data));
  visit(static_cast<const int32_t*>(labels.data));
}

// The same for all rows, on either device.
template <class Context, class Body>
void ForEachLabel(Context& context, const IndexReader& labels, int64_t rows, const Body& body) {
  if constexpr (std::is_same_v<Context, CPUContext>) {
    ParallelFor(rows, GrainForBytes(kLabelCost),
                [&](int64_t begin, int64_t end) { VisitLabels(labels, begin, end, body); });
  } else {
    ForEachIndex(context, rows, kLabelCost, AtLabel<Body>{labels, body});
  }
}

template <class S>
struct PickLabelled {
  DOPPIO_HD void operator()(int64_t row) const {
    const int64_t label = labels[row];
    picked[row] = label < 0 ? 1 : x[row * labels.limit + label];
  }

  IndexReader labels;
  const S* x;
  S* picked;
};

template <class Context>
class LabelCrossEntropyOp final : public WideOp<Context> {
  void RunWide(const Operands& io, Context& context) override {
    const Tensor& x = io.input(0);
    Tensor& losses = io.output(0);
    const IndexReader labels = GuardLabels(context, io, WidthOf(x, losses));
    Dispatch(WideTypes{}, x.dtype(), [&]<class S>() {
      ForEachIndex(context, losses.numel(), kLabelCost,
                   PickLabelled<S>{labels, x.data<S>(), losses.mutable_data<S>()});
    });
    Map(context, NegativeLog{},
        {x.dtype(), 1, losses.numel(), {losses.raw_data()}, {losses.raw_mutable_data()}});
  }
};

template <class S>
struct WriteLabelledGradient {
  DOPPIO_HD void operator()(int64_t row, int64_t at) const {
    // In this order a NaN passes.
    const S least = static_cast<S>(kLeastProbability);
    dx[at] = -dy[row] / (least > x[at] ? least : x[at]);
  }

  const S* x;
  const S* dy;
  S* dx;
};

template <class Context>
class LabelCrossEntropyGradientOp final : public WideOp<Context> {
  void RunWide(const Operands& io, Context& context) override {
    const Tensor& x = io.input(0);
    const Tensor& dy = io.input(2);
    const IndexReader labels = GuardLabels(context, io, WidthOf(x, dy));
    Tensor& dx = io.output(0);
    Dispatch(WideTypes{}, x.dtype(), [&]<class S>() {
      const WriteLabelledGradient<S> write = {x.data<S>(), dy.data<S>(), dx.mutable_data<S>()};
      if constexpr (std::is_same_v<Context, CPUContext>) {
        ZeroThenWrite(dx, dy.numel(),
                      [&](int64_t begin, int64_t end) { VisitLabels(labels, begin, end, write); });
      } else {
        FillWith(context, dx, {0});
        ForEachLabel(context, labels, dy.numel(), write);
      }
    });
  }
};

// Sets hits[row] to 1 if the label's score is a number and fewer than `top_k` scores come before
// it, and otherwise to 0. NaN comes before any number, and the lower class wins a tie.
void MarkHits(CPUContext& context, const Tensor& scores, const IndexReader& labels, int64_t top_k,
              float* hits);
void MarkHits(CUDAContext& context, const Tensor& scores, const IndexReader& labels, int64_t top_k,
              float* hits);

template <class Context>
class AccuracyOp final : public WideOp<Context> {
 public:
  explicit AccuracyOp(const Arguments& args) : top_k_(args.Int("top_k")) {
    DOPPIO_ENFORCE(top_k_ > 0, "top_k is {}, but must be at least 1", top_k_);
  }

 private:
  void PlanWide(const Operands& io, Context& context) override {
    hits_.Resize(DataType::kFloat, {io.input(0).size(0)}, context.device());
    mean_.Plan(Reduction::kMean, io.output(0), {1}, hits_);
  }

  void RunWide(const Operands& io, Context& context) override {
    const IndexReader labels = GuardLabels(context, io, io.input(0).size(1));
    if (hits_.numel() > 0)
      MarkHits(context, io.input(0), labels, top_k_, hits_.mutable_data<float>());
    mean_.Run(context);
  }

  int64_t top_k_;
  Tensor hits_;
  AxisReducer mean_;
};

// Each x becomes the pair (1 - x, x); in the gradient each pair (a, b) becomes b - a.
void MakeTwoClass(CPUContext& context, const Tensor& from, Tensor& to, bool gradient);
void MakeTwoClass(CUDAContext& context, const Tensor& from, Tensor& to, bool gradient);

template <class Context, bool kGradient>
class MakeTwoClassOp final : public WideOp<Context> {
  void RunWide(const Operands& io, Context& context) override {
    MakeTwoClass(context, io.input(0), io.output(0), kGradient);
  }
};

}  // namespace doppio::training
