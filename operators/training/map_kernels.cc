#include "doppio/operators/training/map_kernels.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/training/map_kernels.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/simd_math-inl.h"

#define DOPPIO_FORMULA HWY_INLINE

HWY_BEFORE_NAMESPACE();
namespace doppio::training::HWY_NAMESPACE {
namespace {

using namespace doppio::HWY_NAMESPACE;

#include "doppio/operators/training/formulas.inc"

// Holds copies of all that it reads, as vector stores could change the caller's for all that the
// compiler knows.
template <class F, class T>
class RowLoop {
 public:
  static HWY_FLATTEN void Run(const void* formula, const MapOperands& operands,
                              std::span<const RowPair> rows) {
    const RowLoop loop = {*static_cast<const F*>(formula), operands, operands.width};
    if constexpr (F::kStates > 0 && std::is_same_v<T, float> && !kRowWise) {
      // So short a loop lets the core itself run many rows ahead.
      if (operands.width == 1) {
        for (const RowPair row : rows) loop.Step(hn::CappedTag<S, 1>(), loop.rate_, row, kInputs);
        return;
      }
      // A row of one cache line is a step or two, which the loops over its columns would outweigh.
      if (operands.width == 16) return RowLoop(loop.formula_, operands, 16).ApplyAll(rows);
    }
    loop.ApplyAll(rows);
  }

 private:
  using S = ComputeType<T>;
  static constexpr bool kRowWise = std::is_same_v<F, RowWiseAdagrad>;
  static constexpr std::make_integer_sequence<int, F::kInputs> kInputs = {};

  HWY_INLINE RowLoop(const F& formula, const MapOperands& operands, int64_t width)
      : formula_(formula),
        width_(width),
        rate_(operands.rate.Get<S>()),
        row_moments_(static_cast<T*>(operands.row_moments)) {
    for (int k = 0; k < F::kInputs; ++k) in_[k] = static_cast<const T*>(operands.in[k]);
    for (int k = 0; k < F::kOutputs; ++k) out_[k] = static_cast<T*>(operands.out[k]);
  }

  HWY_INLINE void ApplyAll(std::span<const RowPair> rows) const {
    const int64_t count = rows.size();
    const int64_t ahead = std::min(RowsAhead(), count - 1);
    for (int64_t i = 0; i < ahead; ++i) Prefetch(rows[i].state * width_);
    for (int64_t i = 0; i < count; ++i) Apply(rows[i], rows[std::min(i + ahead, count - 1)].state);
  }

  // Far enough to cover the latency of memory. The hardware follows a long row by itself.
  int64_t RowsAhead() const {
    constexpr int64_t kLine = 64, kLinesAhead = 48;
    const int64_t lines = CeilDiv(std::max<int64_t>(width_ * sizeof(T), 1), kLine);
    return lines > kLinesAhead ? 0 : CeilDiv(kLinesAhead, std::max(F::kStates, 1) * lines);
  }

  HWY_INLINE void Prefetch(int64_t element) const {
#pragma GCC unroll 4
    for (int k = 0; k < F::kStates; ++k) __builtin_prefetch(in_[k] + element, 1);
  }

  // Each step asks for the same columns of the row `later`, which keeps the requests evenly spread.
  HWY_INLINE void Apply(RowPair row, int64_t later) const {
    const RowPair first = {row.state * width_, row.other * width_};
    S rate = rate_;
    if constexpr (kRowWise) {
      __builtin_prefetch(row_moments_ + later, 1);
      rate = AdaptToRow(row.state, first);
    }
    // A masked store would cost more than these narrower steps, and stall a repeat of the row.
    int64_t column = Advance(hn::ScalableTag<S>(), rate, first, later * width_, 0);
    if (column == width_) return;
    if constexpr (F::kStates > 0 && std::is_same_v<T, float> && HWY_MAX_BYTES > 16) {
      column = Advance(hn::CappedTag<S, 4>(), rate, first, later * width_, column);
    }
    Advance(hn::CappedTag<S, 1>(), rate, first, later * width_, column);
  }

  // Takes as many whole vectors as there are from `column` on, and returns where it stopped.
  template <class D>
  HWY_INLINE int64_t Advance(D d, S rate, RowPair first, int64_t later, int64_t column) const {
    for (const int64_t lanes = hn::Lanes(d); column + lanes <= width_; column += lanes) {
      Prefetch(later + column);
      Step(d, rate, {first.state + column, first.other + column}, kInputs);
    }
    return column;
  }

  template <class D, int... kIn>
  HWY_INLINE void Step(D d, S rate, RowPair at, std::integer_sequence<int, kIn...>) const {
    Store(Evaluate(formula_, hn::Set(d, rate),
                   LoadAs(d, in_[kIn] + (kIn < F::kStates ? at.state : at.other))...),
          at, std::make_integer_sequence<int, F::kOutputs>());
  }

  // With no loop over the results, they stay in registers.
  template <class R, int... kOut>
  HWY_INLINE void Store(const R& results, RowPair at, std::integer_sequence<int, kOut...>) const {
    ((kOut < std::max(F::kStates, 1) || HWY_UNLIKELY(out_[kOut])
          ? StoreAs(results.at[kOut], out_[kOut] + (kOut < F::kStates ? at.state : at.other))
          : void()),
     ...);
  }

  // Adds the mean square of the row's gradient to its moment, and returns its rate.
  HWY_INLINE S AdaptToRow(int64_t row, RowPair first) const {
    const hn::ScalableTag<S> d;
    const int64_t lanes = hn::Lanes(d);
    const T* parameter = in_[0] + first.state;
    const T* gradient = in_[1] + first.other;
    auto sum = hn::Zero(d);
    int64_t i = 0;
    for (; i + lanes <= width_; i += lanes) {
      const auto g = WithWeightDecay(formula_, LoadAs(d, parameter + i), LoadAs(d, gradient + i));
      sum = hn::MulAdd(g, g, sum);
    }
    if (i < width_) {
      const auto g = WithWeightDecay(formula_, LoadAs(d, parameter + i, width_ - i),
                                     LoadAs(d, gradient + i, width_ - i));
      sum = hn::MulAdd(g, g, sum);
    }
    const hn::CappedTag<S, 1> one;
    const auto moment =
        LoadAs(one, row_moments_ + row) + hn::Set(one, hn::ReduceSum(d, sum) / width_);
    StoreAs(moment, row_moments_ + row);
    return hn::GetLane(AdaptedRate(formula_, hn::Set(one, rate_), moment));
  }

  F formula_;
  int64_t width_;

  S rate_;
  T* row_moments_;
  const T* in_[MapOperands::kMax] = {};
  T* out_[MapOperands::kMax] = {};
};

template <class Formula>
MapKernel FindKernel(const Formula& any, DataType dtype) {
  MapKernel kernel = {};
  std::visit(
      [&]<class F>(const F& formula) {
        Dispatch(typename F::Types{}, dtype, [&]<class T>() {
          kernel = {RowLoop<F, T>::Run, &formula, F::kHasRowFactor ? F::kInputs - 1 : -1};
        });
      },
      any);
  return kernel;
}

MapKernel DenseKernel(const DenseFormula& formula, DataType dtype) {
  return FindKernel(formula, dtype);
}

MapKernel SparseKernel(const SparseFormula& formula, DataType dtype) {
  return FindKernel(formula, dtype);
}

template <class S>
void SpreadAs(const void* factors, int64_t width, int64_t first, int64_t count, void* to) {
  const hn::CappedTag<S, kSpreadSlackBytes / sizeof(S)> d;
  const S* factor = static_cast<const S*>(factors) + first / width;
  // Each row overwrites what the one before it wrote too much.
  for (int64_t begin = 0, end = width - first % width; begin < count; begin = end, end += width) {
    const auto value = hn::Set(d, *factor++);
    const int64_t stop = std::min(end, count);
    for (int64_t i = begin; i < stop; i += hn::Lanes(d))
      hn::StoreU(value, d, static_cast<S*>(to) + i);
  }
}

void Spread(const void* factors, DataType dtype, int64_t width, int64_t first, int64_t count,
            void* to) {
  if (dtype == DataType::kFloat) return SpreadAs<float>(factors, width, first, count, to);
  SpreadAs<double>(factors, width, first, count, to);
}

}  // namespace
}  // namespace doppio::training::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::training {

HWY_EXPORT(DenseKernel);
HWY_EXPORT(SparseKernel);
HWY_EXPORT(Spread);

MapKernel KernelFor(const DenseFormula& formula, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(DenseKernel)(formula, dtype);
}

MapKernel KernelFor(const SparseFormula& formula, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(SparseKernel)(formula, dtype);
}

void SpreadFactors(const void* factors, DataType dtype, int64_t width, int64_t first, int64_t count,
                   void* to) {
  HWY_DYNAMIC_DISPATCH(Spread)(factors, dtype, width, first, count, to);
}

}  // namespace doppio::training
#endif
