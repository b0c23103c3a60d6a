// The reducer policies and the search for extremes, as operations of the generic reduction.

#include "doppio/core/cuda/reduce.cuh"
#include "doppio/operators/reduce/arg_finder.h"
#include "doppio/operators/reduce/reduce_axes.h"
#include "doppio/operators/reduce/streaming.cuh"

namespace doppio {
namespace {

using enum Reduction;
using scalar::Reducer;

// These kernels wait for memory, so all sums share one, and so do the maximum and the minimum.
template <class T, bool kExtreme>
struct Fold {
  using Total = TotalType<kExtreme ? kMax : kSum, T>;

  __device__ Total Identity() const {
    if constexpr (!kExtreme) return 0;
    return kind == kMax ? Reducer<kMax>::kIdentity<Total> : Reducer<kMin>::kIdentity<Total>;
  }

  __device__ int64_t Length(int64_t output) const {
    return check.lengths ? check.lengths[output] : INT64_MAX;
  }

  __device__ Total Map(T value, int64_t position) const {
    const Total x = value;
    if constexpr (!kExtreme) {
      if (weights) return scalar::Mul<Total>(x, weights[position]);
      if (kind == kL1) return Reducer<kL1>::Map(x);
      if (Unfinished(kind) == kSumOfSquares) return Reducer<kSumOfSquares>::Map(x);
    }
    return x;
  }

  __device__ Total Combine(Total a, Total b) const {
    if constexpr (!kExtreme) return Reducer<kSum>::Combine(a, b);
    return kind == kMax ? Reducer<kMax>::Combine(a, b) : Reducer<kMin>::Combine(a, b);
  }

  __device__ T Finish(Total total, int64_t output) const {
    if (check.lengths) check(output);
    if constexpr (!kExtreme) {
      const int64_t length = check.lengths ? check.lengths[output] : count;
      total = FinishTotal(kind, total, length > 0 ? length : 0);
    }
    return static_cast<T>(total);
  }

  Reduction kind;
  int64_t count;
  LengthCheck check;
  const T* weights;
};

template <class T>
struct FindExtreme {
  struct Total {
    ComputeType<T> value;
    int64_t position;
  };

  __device__ Total Identity() const {
    return {kind == kMax ? Reducer<kMax>::kIdentity<ComputeType<T>>
                         : Reducer<kMin>::kIdentity<ComputeType<T>>,
            INT64_MAX};
  }
  __device__ int64_t Length(int64_t) const { return INT64_MAX; }
  __device__ Total Map(T value, int64_t position) const { return {value, position}; }
  __device__ int64_t Finish(Total total, int64_t) const { return total.position; }

  __device__ Total Combine(Total a, Total b) const {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.position < b.position ? a : b;
    return a_is_nan || (kind == kMax ? a.value > b.value : a.value < b.value) ? a : b;
  }

  Reduction kind;
};

template <class T>
void LaunchFold(const TensorIterator& iter, Reduction kind, int64_t count,
                const Auxiliary& auxiliary, Scratch (&scratch)[2]) {
  const auto* weights = static_cast<const T*>(auxiliary.weights);
  if (IsExtreme(kind)) {
    LaunchReduction<T, T>(iter, Fold<T, true>{kind, count, auxiliary.lengths, weights}, scratch);
  } else {
    LaunchReduction<T, T>(iter, Fold<T, false>{kind, count, auxiliary.lengths, weights}, scratch);
  }
}

// Reduces `extent` with the streaming pass, and the generic one for what that leaves. Returns false
// if it does not apply.
bool TryStreaming(const TensorIterator& iter, Reduction kind, const Extent& extent,
                  Scratch (&scratch)[2]) {
  if (iter.numel() < streaming::kLeastElements || iter.dtype() != DataType::kFloat ||
      (Unfinished(kind) != kSum && !IsExtreme(kind)) ||
      CommonAlignment(iter.data_ptr(0), iter.data_ptr(1)) < 16) {
    return false;
  }
  streaming::Plan plan = streaming::MakePlan(extent);
  const Dims shape = {extent.outer, plan.parts, extent.inner};
  // The generic pass leaves its first scratch alone unless it needs more than 32 bits.
  if (plan.parts == 0 || (plan.parts > 1 && Product(shape) > 1 << 28)) return false;
  const Device device = iter.device();
  plan.in = reinterpret_cast<const float*>(iter.data_ptr(1));
  plan.out = plan.parts == 1 ? reinterpret_cast<float*>(iter.data_ptr(0))
                             : scratch[0].Reserve<float>(device, Product(shape));
  plan.divisor = plan.parts == 1 && kind == kMean ? extent.reduced : 1;
  const auto run = kind == kMax   ? streaming::Run<kMax>
                   : kind == kMin ? streaming::Run<kMin>
                                  : streaming::Run<kSum>;
  run(device, plan);
  if (plan.parts == 1) return true;
  const Tensor totals = Tensor::Borrow(plan.out, DataType::kFloat, shape, device);
  LaunchFold<float>(ReductionIterator(iter.output(), {extent.outer, 1, extent.inner}, totals), kind,
                    extent.reduced, {}, scratch);
  return true;
}

}  // namespace

void AxisReducer::Run(CUDAContext&, const Auxiliary& auxiliary) {
  if (outputs_ == 0) return;
  const bool is_plain = steps_.size() == 1 && !auxiliary.lengths.lengths && !auxiliary.weights;
  if (is_plain && TryStreaming(iter_, kind_, steps_[0], scratch_)) return;
  Dispatch(NumberTypes{}, iter_.dtype(),
           [&]<class T>() { LaunchFold<T>(iter_, kind_, count_, auxiliary, scratch_); });
}

void ArgFinder::Run(CUDAContext&) {
  if (iter_.numel() == 0) return;
  Dispatch(NumberTypes{}, iter_.dtype(1),
           [&]<class T>() { LaunchReduction<int64_t, T>(iter_, FindExtreme<T>{kind_}, scratch_); });
}

}  // namespace doppio
