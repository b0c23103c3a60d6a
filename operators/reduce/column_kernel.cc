// The total of each column of a block. The totals stay in the first-level cache while the
// rows stream past them, so memory is read in order however wide the rows are.

#include "doppio/operators/reduce/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/reduce/column_kernel.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/reduce/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

template <Reduction kKind, class T, Access kAccess>
class Columns {
 public:
  static void Fold(const Block& block, void* out) {
    auto* totals = static_cast<Total*>(out);
    int64_t batch = 0;
    if constexpr (kAccess == Access::kPlain) {
      if (block.batches > 1 && block.rows > 0 && block.width <= 4 * kLanes) {
        batch = FoldSmallMatrices(block, totals);
      }
    }
    for (; batch < block.batches; ++batch) {
      FoldMatrix(block, static_cast<const T*>(block.data) + batch * block.rows * block.stride,
                 totals + batch * block.width);
    }
  }

 private:
  using F = Folding<kKind, T>;
  using Total = F::Total;
  using D = F::D;
  using V = F::V;
  using DI = F::DI;
  using VI = F::VI;

  static constexpr int64_t kLanes = F::kLanes;

  // Narrow matrices advance a few at a time, with their totals in registers. Returns how many it
  // took, which leaves out any whose loads would pass the tensor's end.
  static int64_t FoldSmallMatrices(const Block block, Total* HWY_RESTRICT totals) {
    const T* data = static_cast<const T*>(block.data);
    const int64_t size = block.rows * block.stride;
    const int64_t safe = (static_cast<const T*>(block.end) - data - kLanes) / size;
    const int64_t groups = std::clamp<int64_t>(safe, 0, block.batches) / kStreams;
    // Totals that do not fill a vector spill into the next matrix's, so those must go in order.
    const bool spills = block.width < kLanes;
    const int64_t step = spills ? 1 : groups;
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = spills ? group * kStreams : group;
      for (int64_t next = 0; next < block.width; next += kLanes) {
        const int64_t column = spills ? 0 : std::min(next, block.width - kLanes);
        const T* x = data + first * size + column;
        V v[kStreams] = {F::Identity(), F::Identity(), F::Identity(), F::Identity()};
        for (int64_t row = 0; row < block.rows; ++row, x += block.stride) {
          HWY_UNROLL(4)
          for (int i = 0; i < kStreams; ++i) {
            v[i] = F::Combine(v[i], F::Map(LoadWide(D(), x + i * step * size)));
          }
        }
        HWY_UNROLL(4)
        for (int i = 0; i < kStreams; ++i) {
          hn::StoreU(v[i], D(), totals + (first + i * step) * block.width + column);
        }
      }
    }
    return groups * kStreams;
  }

  static HWY_INLINE void FoldMatrix(const Block& block, const T* x, Total* totals) {
    const int64_t padded = RoundUp(block.width, kLanes);
    for (int64_t i = 0; i < padded; i += kLanes) hn::StoreU(F::Identity(), D(), totals + i);
    const int64_t room = static_cast<const T*>(block.end) - x;
    int64_t safe = block.rows;
    while (safe > 0 && (safe - 1) * block.stride + padded > room) --safe;
    const int64_t groups = safe / kStreams;
    // The last vector of lengths may reach past them, and is too slow to load for each row.
    VI last_lengths = hn::Zero(DI());
    if (kAccess == Access::kLengths && padded > 0) {
      last_lengths = LoadBefore(DI(), block.lengths + padded - kLanes, block.lengths + block.width);
    }
    // Streams that would share a page are better read as one.
    const bool adjacent = groups * block.stride * sizeof(T) < 4096;
    for (int64_t i = 0; i < groups; ++i) {
      AddRows<kStreams>(block, x, adjacent ? i * kStreams : i, adjacent ? 1 : groups, last_lengths,
                        totals);
    }
    for (int64_t row = groups * kStreams; row < block.rows; ++row) {
      AddRows<1>(block, x, row, 0, last_lengths, totals);
    }
  }

  // Adds rows `row`, `row + span`, ... The last vector of a row runs into the next row, and gives
  // totals that nothing reads. Only a single row may be near the tensor's end.
  template <int kRows>
  static HWY_INLINE void AddRows(const Block& block, const T* x, int64_t row, int64_t span,
                                 VI last_lengths, Total* HWY_RESTRICT totals) {
    const int64_t width = block.width;
    const int64_t stride = block.stride;
    const int32_t* lengths = block.lengths;
    [[maybe_unused]] V weights[kRows];
    [[maybe_unused]] VI positions[kRows];
    HWY_UNROLL(4)
    for (int i = 0; i < kRows; ++i) {
      if constexpr (kAccess == Access::kWeights) {
        weights[i] = hn::Set(D(), static_cast<const T*>(block.weights)[row + i * span]);
      }
      positions[i] = hn::Set(DI(), std::min<int64_t>(block.first_row + row + i * span, INT32_MAX));
    }
    for (int64_t column = 0; column < width; column += kLanes) {
      [[maybe_unused]] VI length = last_lengths;
      if constexpr (kAccess == Access::kLengths) {
        if (HWY_LIKELY(column + kLanes < width)) length = LoadWide(DI(), lengths + column);
      }
      V v[kRows];
      HWY_UNROLL(4)
      for (int i = 0; i < kRows; ++i) {
        const T* from = x + (row + i * span) * stride + column;
        v[i] = F::Map(kRows == 1 ? LoadBefore(D(), from, static_cast<const T*>(block.end))
                                 : LoadWide(D(), from));
        if constexpr (kAccess == Access::kLengths) v[i] = F::Keep(v[i], positions[i], length);
        if constexpr (kAccess == Access::kWeights) v[i] = hn::Mul(v[i], weights[i]);
      }
      hn::StoreU(F::Combine(hn::LoadU(D(), totals + column), F::CombineAll(v)), D(),
                 totals + column);
    }
  }
};

FoldKernel FindColumnKernel(Reduction kind, DataType dtype, Access access) {
  FoldKernel kernel = nullptr;
  DispatchFold(kind, dtype, access, [&]<Reduction kKind, class T, Access kAccess>() {
    kernel = &Columns<kKind, T, kAccess>::Fold;
  });
  return kernel;
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(FindColumnKernel);

FoldKernel ColumnKernel(Reduction kind, DataType dtype, Access access) {
  return HWY_DYNAMIC_DISPATCH(FindColumnKernel)(kind, dtype, access);
}

}  // namespace doppio
#endif
