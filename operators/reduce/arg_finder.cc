#include "doppio/operators/reduce/arg_finder.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/reduce/arg_finder.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/reduce/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

// If there is a NaN, the extreme is one too, and equals nothing.
template <class V>
HWY_INLINE auto Matches(V value, V extreme) {
  return hn::Or(hn::Eq(value, extreme), hn::Not(hn::Eq(value, value)));
}

// The first of `size` elements that matches. `end` is the tensor's.
template <class T, class V>
HWY_INLINE int64_t SearchRow(const T* row, int64_t size, const T* end, V extreme) {
  const hn::DFromV<V> d;
  for (int64_t i = 0; i < size; i += hn::Lanes(d)) {
    const auto matches = Matches(LoadBefore(d, row + i, end), extreme);
    if (!hn::AllFalse(d, matches)) return i + hn::FindKnownFirstTrue(d, matches);
  }
  return 0;
}

template <class T>
void SearchRows(const Extent& extent, const T* x, const T* extremes, int64_t* found, Range rows) {
  const TotalTag<ComputeType<T>> d;
  const T* end = x + extent.outer * extent.reduced;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto extreme =
        hn::BroadcastLane<0>(LoadBefore(d, extremes + row, extremes + extent.outer));
    found[row] = SearchRow(x + row * extent.reduced, extent.reduced, end, extreme);
  }
}

// Takes both steps for the one row of `part`, so that the second finds it in the cache.
void FoldAndSearch(FoldKernel fold, const TensorIterator& part) {
  Dispatch(NumberTypes{}, part.dtype(1), [&]<class T>() HWY_ATTR {
    const T* row = reinterpret_cast<const T*>(part.data_ptr(1));
    const int64_t size = part.shape()[0];
    ComputeType<T> extreme = 0;
    fold({row, row + size, 1, size}, &extreme);
    *reinterpret_cast<int64_t*>(part.data_ptr(0)) =
        SearchRow(row, size, row + size, hn::Set(TotalTag<ComputeType<T>>(), extreme));
  });
}

// Each row leaves its position where it matches and no earlier row did.
template <class T>
void SearchColumns(const Extent& extent, const T* x, const T* extremes, int64_t* found,
                   Range results) {
  const TotalTag<int64_t> d64;
  const hn::Rebind<ComputeType<T>, decltype(d64)> d;
  const hn::RebindToSigned<decltype(d)> di;
  const int64_t lanes = hn::Lanes(d), inner = extent.inner;
  const T* end = x + extent.outer * extent.reduced * inner;
  for (int64_t first = results.begin; first < results.end;) {
    const int64_t width = std::min({inner - first % inner, results.end - first, kMaxTotals});
    const T* rows = x + first / inner * extent.reduced * inner + first % inner;
    int64_t positions[kMaxTotals];
    std::fill_n(positions, RoundUp(width, lanes), extent.reduced - 1);
    for (int64_t row = 0; row < extent.reduced - 1; ++row) {
      for (int64_t i = 0; i < width; i += lanes) {
        const auto matches = hn::RebindMask(
            di, Matches(LoadBefore(d, rows + row * inner + i, end),
                        LoadBefore(d, extremes + first + i, extremes + extent.outer * inner)));
        if (hn::AllFalse(di, matches)) continue;
        const auto before = hn::LoadU(d64, positions + i);
        const auto earlier = hn::Min(before, hn::Set(d64, row));
        if constexpr (sizeof(ComputeType<T>) == sizeof(int64_t)) {
          hn::StoreU(hn::IfThenElse(matches, earlier, before), d64, positions + i);
        } else {
          hn::StoreU(hn::IfThenElse(hn::PromoteMaskTo(d64, di, matches), earlier, before), d64,
                     positions + i);
        }
      }
    }
    std::copy_n(positions, width, found + first);
    first += width;
  }
}

void Search(const Extent& extent, const Tensor& x, const Tensor& extremes, int64_t* found,
            Range results) {
  Dispatch(NumberTypes{}, x.dtype(), [&]<class T>() {
    const auto search = extent.inner == 1 ? &SearchRows<T> : &SearchColumns<T>;
    search(extent, x.data<T>(), extremes.data<T>(), found, results);
  });
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(Search);
HWY_EXPORT(FoldAndSearch);

void ArgFinder::Plan(Reduction kind, Tensor& out, int axis, const Tensor& in) {
  kind_ = kind;
  Dims out_shape = in.shape();
  out_shape[axis] = 1;
  iter_ = ReductionIterator(out, out_shape, in);
  if (!in.device().is_cpu()) return;
  extent_ = {Product(in.shape(), 0, axis), in.size(axis), Product(in.shape(), axis + 1, in.rank())};
  extremes_.Resize(in.dtype(), out_shape, in.device());
  reducer_.Plan(kind, extremes_, out_shape, in);
}

void ArgFinder::Run(CPUContext& context) {
  const Tensor& x = iter_.tensor(1);
  // Rows that are worth a visit each and fit the cache, and enough of them to share out.
  if (extent_.inner == 1 && extent_.reduced >= kMaxRowWidth &&
      extent_.reduced * x.element_size() <= 1 << 20 && extent_.outer >= 4 * NumThreads()) {
    const FoldKernel fold = RowKernel(kind_, x.dtype(), Access::kPlain);
    return iter_.foreach_reduced_elt(
        [fold](const TensorIterator& part) { HWY_DYNAMIC_DISPATCH(FoldAndSearch)(fold, part); });
  }
  reducer_.Run(context);
  int64_t* found = iter_.output().mutable_data<int64_t>();
  // Threads get wide strips of columns.
  const int64_t grain = std::max(GrainForBytes(extent_.reduced * x.element_size()),
                                 std::clamp<int64_t>(extent_.inner / 2, 1, 256));
  ParallelFor(extremes_.numel(), grain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(Search)(extent_, x, extremes_, found, Range{begin, end});
  });
}

}  // namespace doppio
#endif
