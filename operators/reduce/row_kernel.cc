// The total of each row of a block. Rows are taken as many at a time as a vector has lanes: each
// is folded to one vector, and a transposing tree turns those into one vector of totals.

#include <bit>

#include "doppio/operators/reduce/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/reduce/row_kernel.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/reduce/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

template <Reduction kKind, class T, bool kHasLengths>
class Rows {
 public:
  static void Fold(const Block& block, void* out) {
    auto* totals = static_cast<Total*>(out);
    int64_t groups = 0;
    if (block.width > 0 && block.width <= kMaxInStep) {
      groups = block.rows / kLanes;
      if (!FoldTiny(block, groups, totals)) {
        // These loads are not checked against the tensor's end.
        const int64_t room = static_cast<const T*>(block.end) - static_cast<const T*>(block.data);
        const int64_t reach = LastVector(block.width) + kLanes;
        while (groups > 0 && (groups * kLanes - 1) * block.stride + reach > room) --groups;
        FoldInStep(block, groups, totals);
      }
    }
    FoldSingly(block, groups * kLanes, totals);
  }

 private:
  using F = Folding<kKind, T>;
  using Total = F::Total;
  using D = F::D;
  using V = F::V;
  using DI = F::DI;
  using VI = F::VI;

  static constexpr int64_t kLanes = F::kLanes;
  // The lanes in 128 bits, within which shuffles are cheap.
  static constexpr int64_t kHalf = 16 / sizeof(Total);
  // Rows that advance in step have one chain of additions each, and skip nothing past a length.
  static constexpr int64_t kMaxInStep = (kHasLengths ? 16 : 192) * kLanes;
  static constexpr int64_t kMaxAdjacent = 5 * kLanes;

  // In each 128 bits, lane i becomes the total of those bits of v[i].
  static HWY_INLINE V TransposeHalves(const V* v) {
    if constexpr (kHalf == 2) {
      return Zip(v[0], v[1]);
    } else {
      return Zip(Zip(v[0], v[2]), Zip(v[1], v[3]));
    }
  }

  static HWY_INLINE V Zip(V a, V b) {
    return F::Combine(hn::InterleaveLower(D(), a, b), hn::InterleaveUpper(D(), a, b));
  }

  // Lane i becomes the total of v[i].
  static HWY_INLINE V Transpose(const V* v) {
    const V low = TransposeHalves(v);
    if constexpr (kLanes == kHalf) {
      return low;
    } else {
      const V high = TransposeHalves(v + kHalf);
      return F::Combine(hn::ConcatUpperLower(D(), high, low), hn::ConcatLowerUpper(D(), high, low));
    }
  }

  static HWY_INLINE V Divide(V total, int64_t divisor) {
    if constexpr (kKind == Reduction::kSum && !std::is_integral_v<T>) {
      if (divisor != 0) return hn::Div(total, hn::Set(D(), divisor));
    }
    return total;
  }

  static HWY_INLINE void Scatter(V v, int64_t count, Total* to, int64_t step) {
    Total lanes[kLanes];
    hn::StoreU(v, D(), lanes);
    for (int64_t i = 0; i < count; ++i) to[i * step] = lanes[i];
  }

  // Stores fold(row) for each group of adjacent rows, taking the groups as a few streams.
  template <class FoldGroupAt>
  static HWY_INLINE void StoreGroups(const Block& block, int64_t groups, Total* totals,
                                     const FoldGroupAt& fold) {
    // Loads of narrow rows overlap, and not every processor sees the streams in them. Only the
    // blocks of a tensor beyond the caches are this large.
    constexpr int64_t kLargeBlock = 1 << 20, kAhead = 2048;
    const int64_t row_bytes = block.stride * sizeof(T);
    const int64_t fetched = block.rows * row_bytes >= kLargeBlock ? kLanes * row_bytes : 0;
    const uintptr_t ahead = std::bit_cast<uintptr_t>(block.data) + kAhead;
    const int64_t span = CeilDiv(groups, kStreams) * kLanes;
    for (int64_t first = 0; first < span; first += kLanes) {
      for (int64_t row = first; row < groups * kLanes; row += span) {
        for (int64_t byte = 0; byte < fetched; byte += 64)
          __builtin_prefetch(std::bit_cast<const void*>(ahead + row * row_bytes + byte));
        hn::StoreU(fold(row), D(), totals + row);
      }
    }
  }

  // Rows of a few floats are loaded as one vector for each column. Returns whether that applies.
  static bool FoldTiny(const Block& block, int64_t groups, Total* totals) {
    if constexpr (std::is_same_v<T, float>) {
      if (block.stride != block.width) return false;
      if (block.width == 2) return FoldFixedWidth<2>(block, groups, totals), true;
      if (block.width == 3) return FoldFixedWidth<3>(block, groups, totals), true;
      if (block.width == 4) return FoldFixedWidth<4>(block, groups, totals), true;
    }
    return false;
  }

  template <int kWidth>
  static void FoldFixedWidth(const Block block, int64_t groups, Total* HWY_RESTRICT totals) {
    StoreGroups(block, groups, totals, [&](int64_t row) HWY_ATTR {
      const T* x = static_cast<const T*>(block.data) + row * kWidth;
      V v[kWidth];
      if constexpr (kWidth == kHalf && kLanes == 2 * kHalf && !kHasLengths) {
        // Folding rows as they are transposed takes half the shuffles.
        const hn::Half<D> half;
        HWY_UNROLL(4)
        for (int i = 0; i < kHalf; ++i) {
          v[i] = F::Map(hn::Combine(D(), hn::LoadU(half, x + (i + kHalf) * kWidth),
                                    hn::LoadU(half, x + i * kWidth)));
        }
        return Divide(TransposeHalves(v), block.divisor);
      }
      if constexpr (kWidth == 2) hn::LoadInterleaved2(D(), x, v[0], v[1]);
      if constexpr (kWidth == 3) hn::LoadInterleaved3(D(), x, v[0], v[1], v[2]);
      if constexpr (kWidth == 4) hn::LoadInterleaved4(D(), x, v[0], v[1], v[2], v[3]);
      HWY_UNROLL(4)
      for (int i = 0; i < kWidth; ++i) {
        v[i] = F::Map(v[i]);
        if constexpr (kHasLengths) {
          v[i] = F::Keep(v[i], hn::Set(DI(), i), hn::LoadU(DI(), block.lengths + row));
        }
      }
      return Divide(F::CombineAll(v), block.divisor);
    });
  }

  // Where a row's last vector starts. If it does no harm to count a value twice, that vector ends
  // with the row and needs no mask.
  static int64_t LastVector(int64_t width) {
    return IsExtreme(kKind) && width >= kLanes ? width - kLanes : (width - 1) / kLanes * kLanes;
  }

  // The rows of a group advance together, so no branch depends on a length. Narrow rows are grouped
  // with their neighbours, and the groups form streams. Wide rows are streams themselves.
  static void FoldInStep(const Block block, int64_t groups, Total* HWY_RESTRICT totals) {
    const int64_t last = LastVector(block.width);
    if constexpr (std::is_same_v<T, float>) {
      if (block.width <= kLanes) return FoldFixedVectors<1>(block, groups, totals);
      if (block.width <= 2 * kLanes) return FoldFixedVectors<2>(block, groups, totals);
      if (block.width <= 3 * kLanes) return FoldFixedVectors<3>(block, groups, totals);
    }
    if (block.width <= kMaxAdjacent) {
      StoreGroups(block, groups, totals,
                  [&](int64_t row) HWY_ATTR { return FoldGroup(block, last, row, 1); });
    } else {
      for (int64_t row = 0; row < groups; ++row) {
        Scatter(FoldGroup(block, last, row, groups), kLanes, totals + row, groups);
      }
    }
  }

  // The same for rows that are so short that a loop over their vectors would show.
  template <int kVectors>
  static void FoldFixedVectors(const Block block, int64_t groups, Total* HWY_RESTRICT totals) {
    const int64_t last = LastVector(block.width);
    StoreGroups(block, groups, totals, [&](int64_t row) HWY_ATTR {
      const T* x = static_cast<const T*>(block.data) + row * block.stride;
      V v[kLanes];
      HWY_UNROLL(8)
      for (int i = 0; i < kLanes; ++i, x += block.stride) {
        const VI length = hn::Set(DI(), kHasLengths ? block.lengths[row + i] : block.width);
        V parts[kVectors];
        HWY_UNROLL(3)
        for (int j = 0; j < kVectors; ++j) {
          const int64_t column = j + 1 < kVectors ? j * kLanes : last;
          parts[j] = F::Map(LoadWide(D(), x + column));
          if (kHasLengths || (j + 1 == kVectors && (j == 0 || !IsExtreme(kKind)))) {
            parts[j] = F::Keep(parts[j], hn::Iota(DI(), column), length);
          }
        }
        v[i] = F::CombineAll(parts);
      }
      return Divide(Transpose(v), block.divisor);
    });
  }

  // The totals of rows `row`, `row + step`, ... Each is read in order, for the prefetcher's sake.
  static HWY_INLINE V FoldGroup(const Block& block, int64_t last, int64_t row, int64_t step) {
    const T* x = static_cast<const T*>(block.data) + row * block.stride;
    V v[kLanes];
    HWY_UNROLL(8)
    for (V& each : v) each = F::Identity();
    const auto add = [&](int64_t column, auto masked) HWY_ATTR __attribute__((always_inline)) {
      HWY_UNROLL(8)
      for (int i = 0; i < kLanes; ++i) {
        V next = F::Map(LoadWide(D(), x + column + i * (step * block.stride)));
        if constexpr (masked) {
          const int64_t length = kHasLengths ? block.lengths[row + i * step] : block.width;
          next = F::Keep(next, hn::Iota(DI(), column), hn::Set(DI(), length));
        }
        v[i] = F::Combine(v[i], next);
      }
    };
    for (int64_t column = 0; column < last; column += kLanes) {
      add(column, std::bool_constant<kHasLengths>());
    }
    add(last, std::true_type());
    return Divide(Transpose(v), block.divisor);
  }

  // One row after another, from row `begin` on.
  static void FoldSingly(const Block& block, int64_t begin, Total* totals) {
    for (int64_t row = begin; row < block.rows; row += kLanes) {
      const int64_t count = std::min(kLanes, block.rows - row);
      V v[kLanes];
      for (V& each : v) each = F::Identity();
      for (int64_t i = 0; i < count; ++i) {
        int64_t size = block.width;
        if constexpr (kHasLengths) size = std::clamp<int64_t>(block.lengths[row + i], 0, size);
        v[i] = FoldRow(static_cast<const T*>(block.data) + (row + i) * block.stride, size,
                       static_cast<const T*>(block.end));
      }
      Scatter(Divide(Transpose(v), block.divisor), count, totals + row, 1);
    }
  }

  static HWY_INLINE V FoldRow(const T* x, int64_t size, const T* end) {
    constexpr int kChains = 4;
    V v[kChains] = {F::Identity(), F::Identity(), F::Identity(), F::Identity()};
    for (; size > kChains * kLanes; size -= kChains * kLanes, x += kChains * kLanes) {
      HWY_UNROLL(4)
      for (int i = 0; i < kChains; ++i)
        v[i] = F::Combine(v[i], F::Map(LoadWide(D(), x + i * kLanes)));
    }
    // Masks cut the rest to size, where lengths would make a branch unpredictable.
    T copy[kChains * kLanes];
    x = Readable(x, end, copy);
    HWY_UNROLL(4)
    for (int i = 0; i < kChains; ++i) {
      const V rest = F::Map(LoadWide(D(), x + i * kLanes));
      v[i] = F::Combine(v[i], F::Keep(rest, hn::Iota(DI(), i * kLanes), hn::Set(DI(), size)));
    }
    return F::CombineAll(v);
  }
};

FoldKernel FindRowKernel(Reduction kind, DataType dtype, Access access) {
  FoldKernel kernel = nullptr;
  DispatchFold(kind, dtype, access, [&]<Reduction kKind, class T, Access kAccess>() {
    if constexpr (kAccess != Access::kWeights) {
      kernel = &Rows<kKind, T, kAccess == Access::kLengths>::Fold;
    }
  });
  return kernel;
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(FindRowKernel);

FoldKernel RowKernel(Reduction kind, DataType dtype, Access access) {
  return HWY_DYNAMIC_DISPATCH(FindRowKernel)(kind, dtype, access);
}

}  // namespace doppio
#endif
