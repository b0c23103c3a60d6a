// The CPU kernels of classes.h.

#include <algorithm>

#include "doppio/core/cpu/copy.h"
#include "doppio/operators/training/classes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/training/class_kernels.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::training::HWY_NAMESPACE {
namespace {

using namespace doppio::HWY_NAMESPACE;

template <class S>
HWY_INLINE bool IsHit(const S* scores, int64_t width, int64_t label, int64_t top_k) {
  const hn::ScalableTag<S> d;
  const int64_t lanes = hn::Lanes(d);
  const S own = scores[label];
  const auto owns = hn::Set(d, own);
  int64_t above = 0;
  int64_t equal = 0;
  int64_t i = 0;
  for (; i + lanes <= width; i += lanes) {
    const auto x = hn::LoadU(d, scores + i);
    above += lanes - hn::CountTrue(d, x <= owns);
    equal += hn::CountTrue(d, x == owns);
    if (above >= top_k) return false;
  }
  for (; i < width; ++i) {
    above += !(scores[i] <= own);
    equal += scores[i] == own;
  }
  if (HWY_UNLIKELY(equal > 1)) above += std::count(scores, scores + label, own);
  // NaN does not even equal itself.
  return (above < top_k) & (equal > 0);
}

constexpr int64_t kNarrowBelow = 16;

// IsHit for rows too narrow to fill vectors: a block of them is transposed, to have a row in each
// lane. Returns where it stopped.
template <class S>
int64_t MarkNarrowRows(const S* scores, const IndexReader& labels, int64_t top_k, float* hits,
                       int64_t row, int64_t end) {
  const hn::ScalableTag<S> d;
  const hn::RebindToSigned<decltype(d)> di;
  const int64_t lanes = hn::Lanes(d), width = labels.limit;
  const auto places = hn::Set(di, std::min(top_k, width));
  constexpr int64_t kBlock = 336, kSize = sizeof(S);
  hn::TFromD<decltype(di)> checked[kBlock] = {};
  HWY_ALIGN S columns[kNarrowBelow][kBlock];
  while (end - row >= lanes) {
    const int64_t count = std::min(kBlock, end - row) / lanes * lanes;
    VisitLabels(labels, row, row + count, [&checked, row, width](int64_t i, int64_t at) {
      checked[i - row] = at - i * width;
    });
    CopyStridedOnCpu(reinterpret_cast<char*>(columns),
                     reinterpret_cast<const char*>(scores + row * width), kSize,
                     {{count, kSize, width * kSize}, {width, kBlock * kSize, kSize}});
    for (int64_t i = 0; i < count; i += lanes, row += lanes) {
      const auto label = hn::LoadU(di, checked + i);
      auto own = hn::Load(d, columns[0] + i);
      for (int64_t c = 1; c < width; ++c) {
        own = hn::IfThenElse(hn::RebindMask(d, hn::Set(di, c) == label),
                             hn::Load(d, columns[c] + i), own);
      }
      auto before = hn::Zero(di);
      for (int64_t c = 0; c < width; ++c) {
        const auto x = hn::Load(d, columns[c] + i);
        const auto tie = hn::And(hn::RebindMask(di, x == own), hn::Set(di, c) < label);
        before -= hn::VecFromMask(di, hn::Or(tie, hn::Not(hn::RebindMask(di, x <= own))));
      }
      // With a NaN of its own, all come before it.
      const auto hit = hn::IfThenElseZero(hn::RebindMask(d, before < places), hn::Set(d, 1));
      if constexpr (std::is_same_v<S, float>) {
        hn::StoreU(hit, d, hits + row);
      } else {
        const hn::Rebind<float, decltype(d)> floats;
        hn::StoreU(hn::DemoteTo(floats, hit), floats, hits + row);
      }
    }
  }
  return row;
}

template <class S>
void MarkRows(const S* scores, IndexReader labels, int64_t top_k, float* hits, int64_t begin,
              int64_t end) {
  if (labels.limit > 0 && labels.limit < kNarrowBelow) {
    begin = MarkNarrowRows(scores, labels, top_k, hits, begin, end);
  }
  for (int64_t row = begin; row < end; ++row) {
    const int64_t label = labels[row];
    hits[row] = label >= 0 && IsHit(scores + row * labels.limit, labels.limit, label, top_k);
  }
}

void MarkRange(const Tensor& scores, const IndexReader& labels, int64_t top_k, float* hits,
               int64_t begin, int64_t end) {
  Dispatch(WideTypes{}, scores.dtype(),
           [&]<class S>() { MarkRows(scores.data<S>(), labels, top_k, hits, begin, end); });
}

// Takes whole vectors from `i` on, and returns where it stopped.
template <class D, class S>
int64_t ConvertPairs(D d, const S* from, S* to, bool gradient, int64_t i, int64_t end) {
  for (const int64_t lanes = hn::Lanes(d); i + lanes <= end; i += lanes) {
    if (gradient) {
      hn::Vec<D> first, second;
      hn::LoadInterleaved2(d, from + 2 * i, first, second);
      hn::StoreU(second - first, d, to + i);
    } else {
      const auto x = hn::LoadU(d, from + i);
      hn::StoreInterleaved2(hn::Set(d, 1) - x, x, d, to + 2 * i);
    }
  }
  return i;
}

void TwoClassRange(const Tensor& from, Tensor& to, bool gradient, int64_t begin, int64_t end) {
  Dispatch(WideTypes{}, from.dtype(), [&]<class S>() {
    const S* in = from.data<S>();
    S* out = to.mutable_data<S>();
    const int64_t rest = ConvertPairs(hn::ScalableTag<S>(), in, out, gradient, begin, end);
    ConvertPairs(hn::CappedTag<S, 1>(), in, out, gradient, rest, end);
  });
}

}  // namespace
}  // namespace doppio::training::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::training {

HWY_EXPORT(MarkRange);
HWY_EXPORT(TwoClassRange);

void MarkHits(CPUContext&, const Tensor& scores, const IndexReader& labels, int64_t top_k,
              float* hits) {
  const int64_t grain = GrainForBytes(4 * kLabelCost + labels.limit * scores.element_size());
  ParallelFor(scores.size(0), grain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(MarkRange)(scores, labels, top_k, hits, begin, end);
  });
}

void MakeTwoClass(CPUContext&, const Tensor& from, Tensor& to, bool gradient) {
  ParallelFor((gradient ? to : from).numel(), GrainForBytes(4), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(TwoClassRange)(from, to, gradient, begin, end);
  });
}

}  // namespace doppio::training
#endif
