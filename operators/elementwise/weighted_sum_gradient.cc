// WeightedSumGradient on the CPU. It serves all terms from one block of dy before the next block,
// and adds up the products for a weight's gradient without storing them.

#include <algorithm>

#include "doppio/operators/elementwise/fold_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/elementwise/weighted_sum_gradient.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

// Sets dx to weight * dy. Returns the sum of x * dy, or 0 if `x` is null.
template <class T>
double ScaleAndDot(const T* dy, const T* x, ComputeType<T> weight, T* dx, int64_t size) {
  const ComputeTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  const auto factor = hn::Set(d, weight);
  hn::Vec<decltype(d)> sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  int64_t at = 0;
  while (at + 4 * lanes <= size) {
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i, at += lanes) {
      const auto gradient = LoadAs(d, dy + at);
      if (x) sums[i] = hn::MulAdd(gradient, LoadAs(d, x + at), sums[i]);
      StoreAs(gradient * factor, dx + at);
    }
  }
  for (; at < size; at += lanes) {
    const auto gradient = LoadAs(d, dy + at, size - at);
    if (x) sums[0] = hn::MulAdd(gradient, LoadAs(d, x + at, size - at), sums[0]);
    StoreAs(gradient * factor, dx + at, size - at);
  }
  return hn::ReduceSum(d, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Writes these elements of each term's gradient, and their part of each weight's to `parts`.
void RunBlock(const Operands& io, Range range, double* parts) {
  const int terms = io.num_inputs() / 2;
  Dispatch(FloatTypes{}, io.input(0).dtype(), [&]<class T>() {
    for (int i = 0; i < terms; ++i) {
      const Tensor& weight = io.input(2 + 2 * i);
      parts[i] = ScaleAndDot<T>(
          io.input(0).data<T>() + range.begin,
          io.num_outputs() > terms ? io.input(1 + 2 * i).data<T>() + range.begin : nullptr,
          WeightOf<T>({nullptr, weight.raw_data(), weight.dtype() == DataType::kFloat}),
          io.output(i).mutable_data<T>() + range.begin, range.size());
    }
  });
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {
namespace {

HWY_EXPORT(RunBlock);

class BlockedGradientOp final : public Operator<CPUContext> {
 public:
  void Run(const Operands& io, CPUContext& context) override {
    constexpr int64_t kBlock = 2048;
    const int terms = io.num_inputs() / 2;
    const int64_t size = io.input(0).numel(), blocks = CeilDiv(size, kBlock);
    double* parts = parts_.Reserve<double>(context.device(), blocks * terms);
    const int64_t grain = GrainForBytes(kBlock * io.input(0).element_size() * (terms + 1));
    ParallelFor(blocks, grain, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const Range range = {block * kBlock, std::min((block + 1) * kBlock, size)};
        HWY_DYNAMIC_DISPATCH(RunBlock)(io, range, parts + block * terms);
      }
    });
    for (int i = 0; terms + i < io.num_outputs(); ++i) {
      double sum = 0;
      for (int64_t block = 0; block < blocks; ++block) sum += parts[block * terms + i];
      Tensor& out = io.output(terms + i);
      Dispatch(FloatTypes{}, out.dtype(),
               [&]<class T>() { *out.mutable_data<T>() = Convert<T>(sum); });
    }
  }

 private:
  Scratch parts_;
};

}  // namespace

std::unique_ptr<Operator<CPUContext>> MakeWeightedSumGradientOp(const Arguments&) {
  return std::make_unique<BlockedGradientOp>();
}

}  // namespace doppio
#endif
