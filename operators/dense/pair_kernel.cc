#include "doppio/operators/dense/pair_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/dense/pair_kernel.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/dense/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

void Pairs(std::span<const PairGroup> groups, const float* rows, int64_t pitch, int64_t length,
           bool by_lane, float* out) {
  constexpr hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int kSize = PairGroup::kSize;
  for (const PairGroup& group : groups) {
    const float* shared = rows + group.shared * pitch;
    const float* others[kSize];
    hn::Vec<decltype(d)> sums[kSize];
    UNROLLED for (int i = 0; i < kSize; ++i) {
      others[i] = rows + group.others[i] * pitch;
      sums[i] = hn::Zero(d);
    }
    for (int64_t k = 0; k < length; k += kLanes) {
      const auto factor = hn::LoadU(d, shared + k);
      UNROLLED for (int i = 0; i < kSize; ++i) {
        sums[i] = hn::MulAdd(factor, hn::LoadU(d, others[i] + k), sums[i]);
      }
    }
    if (by_lane) {
      UNROLLED for (int i = 0; i < kSize; ++i) hn::StoreU(sums[i], d, out + group.to[i] * kLanes);
      continue;
    }
    UNROLLED for (int i = 0; i < kSize; i += 4) {
      const auto totals = TotalsOfFour(d, sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
      UNROLLED for (int j = 0; j < 4; ++j) out[group.to[i + j]] = hn::ExtractLane(totals, j);
    }
  }
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(Pairs);

void MultiplyPairs(std::span<const PairGroup> groups, const float* rows, int64_t pitch,
                   int64_t length, bool by_lane, float* out) {
  HWY_DYNAMIC_DISPATCH(Pairs)(groups, rows, pitch, length, by_lane, out);
}

}  // namespace doppio
#endif
