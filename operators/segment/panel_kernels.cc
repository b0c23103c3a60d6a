#include "doppio/operators/segment/panel_kernels.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/segment/panel_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "doppio/operators/reduce/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

using namespace segment;

void WidenIds(IntArray ids, int64_t begin, int64_t count, int64_t* to) {
  const hn::ScalableTag<int64_t> d;
  const hn::Rebind<int32_t, decltype(d)> narrow;
  int64_t i = 0;
  for (const int64_t lanes = hn::Lanes(d); i + lanes <= count; i += lanes) {
    hn::StoreU(ids.narrow ? hn::PromoteTo(d, hn::LoadU(narrow, ids.narrow + begin + i))
               : ids.wide ? hn::LoadU(d, ids.wide + begin + i)
                          : hn::Iota(d, begin + i),
               d, to + i);
  }
  for (; i < count; ++i) to[i] = ids[begin + i];
}

// One code to a lane.
template <int kBits, class D>
HWY_INLINE hn::Vec<D> LoadCodes(D d, const uint8_t* from) {
  constexpr int kLanes = hn::MaxLanes(D());
  if constexpr (kBits == 8) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, D>(), from));
  } else if constexpr (kLanes > 8) {
    const hn::Half<D> half;
    return hn::Combine(d, LoadCodes<4>(half, from + kLanes / 4), LoadCodes<4>(half, from));
  } else {
    int32_t packed = 0;
    hwy::CopyBytes<kLanes / 2>(from, &packed);
    return hn::And(hn::Shr(hn::Set(d, packed), hn::ShiftLeft<2>(hn::Iota(d, 0))), hn::Set(d, 15));
  }
}

// The accessor: vectors of one row's values, times its weight. The product fuses with the reducer's
// addition, so a weight of 1 costs nothing. A quantized row's bias is the same in every column, and
// is left for the caller to add.
template <class Rows, Reduction kKind, class D>
class WeightedRow {
 public:
  using T = typename Rows::Value;

  HWY_INLINE WeightedRow(const uint8_t* row, int64_t trailer_offset, T weight)
      : row_(row), scale_(weight) {
    if constexpr (Rows::kQuantized) {
      const auto trailer = Rows::ReadTrailer(row + trailer_offset);
      scale_ = weight * trailer.scale;
      bias_ = weight * trailer.bias;
    }
  }

  T bias() const { return bias_; }

  HWY_INLINE hn::Vec<D> Load(int64_t byte) const {
    const D d;
    hn::Vec<D> values;
    if constexpr (Rows::kQuantized) {
      values = hn::ConvertTo(d, LoadCodes<Rows::kBits>(hn::RebindToSigned<D>(), row_ + byte));
    } else {
      values = LoadAs(d, reinterpret_cast<const typename Rows::Element*>(row_ + byte));
    }
    if constexpr (kKind == Reduction::kSum && hwy::IsFloat<T>()) {
      values = hn::Mul(values, hn::Set(d, scale_));
    }
    return values;
  }

 private:
  const uint8_t* row_;
  T scale_;
  T bias_ = 0;
};

template <class V, int kVectors>
HWY_INLINE void AddToAll(V (&totals)[kVectors], float value) {
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], Like(totals[v], value));
}

template <class V, int kVectors, class Out>
HWY_INLINE void StorePanel(const V (&totals)[kVectors], Out* out, int64_t width) {
  constexpr int kLanes = hn::MaxLanes(hn::DFromV<V>());
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) {
    StoreAs(totals[v], out + (v + 1 < kVectors ? v * kLanes : width - kLanes));
  }
}

template <class Rows, Reduction kKind, class D, int kVectors>
int64_t ReducePanel(const SegmentReduction& job, const Panel& panel, int64_t first, int64_t last) {
  using T = typename Rows::Value;
  using Policy = Reducer<kKind>;
  constexpr int kVectorBytes = hn::MaxLanes(D()) * Rows::kBits / 8;
  constexpr int kMinBytes = (kVectors - 1) * kVectorBytes + Rows::kTrailerBytes + 1;
  static constexpr T kOne = 1;
  const D d;

  // Locals, because a vector store could change anything in memory.
  const int64_t first_byte = panel.column * Rows::kBits >> 3;
  const uint8_t* const table = job.table.data + first_byte;
  const int64_t row_bytes = job.table.row_bytes;
  const int64_t last_vector = (panel.width * Rows::kBits >> 3) - kVectorBytes;
  const int64_t trailer = row_bytes - Rows::kTrailerBytes - first_byte;
  const int64_t table_rows = job.table.rows;
  const RowFetcher fetcher = {
      table, row_bytes,
      Rows::kQuantized ? trailer + Rows::kTrailerBytes - 1 : last_vector + kVectorBytes - 1};
  const bool prefetch = panel.prefetch;
  const int64_t weight_step = job.weights ? 1 : 0;
  const T* weight = job.weights ? static_cast<const T*>(job.weights) + panel.begin : &kOne;
  const int64_t* row = panel.rows;

  int64_t begin = panel.begin;
  for (int64_t segment = first; segment < last; ++segment) {
    const int64_t end = job.offsets[segment + 1];
    const int64_t count = end - begin;
    if (end > panel.end || count > kMaxRun) return segment;
    begin = end;

    hn::Vec<D> totals[kVectors];
    const T start = kKind == Reduction::kSum || count > 0 ? Policy::template kIdentity<T> : 0;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals[v] = hn::Set(d, start);

    T biases = 0;
    const auto add_rows = [&](auto next_weight) HWY_ATTR {
      for (int64_t i = 0; i < count; ++i, ++row) {
        if (HWY_UNLIKELY(!InRange(*row, table_rows))) return false;
        if (prefetch) fetcher.FetchAhead<kMinBytes>(row);
        const WeightedRow<Rows, kKind, D> values(table + *row * row_bytes, trailer, next_weight());
#pragma GCC unroll 16
        for (int turn = 0; turn < kVectors; ++turn) {
          // Where a cache line holds two vectors, ask for every line before waiting for any.
          constexpr bool kInPairs = kVectorBytes == 32 && kVectors % 2 == 0;
          const int v = kInPairs ? 2 * turn % kVectors + 2 * turn / kVectors : turn;
          const auto value = values.Load(v + 1 < kVectors ? v * kVectorBytes : last_vector);
          totals[v] = Policy::Combine(totals[v], Policy::Map(value));
        }
        if constexpr (Rows::kQuantized) {
          // The biases largely cancel the scaled codes, so they must not be held back for long.
          biases += values.bias();
          if (HWY_UNLIKELY(i % 16 == 15)) AddToAll(totals, std::exchange(biases, 0));
        }
      }
      return true;
    };
    // The commonest tables get a loop that reads no weights.
    constexpr bool kCommon = kKind == Reduction::kSum &&
                             (std::is_same_v<typename Rows::Element, float> || Rows::kBits == 8);
    const bool in_range =
        kCommon && weight_step == 0
            ? add_rows([] { return kOne; })
            : add_rows([&] { return *std::exchange(weight, weight + weight_step); });
    if (!in_range) return kBadId;
    if constexpr (Rows::kQuantized) AddToAll(totals, biases);

    if constexpr (kKind == Reduction::kSum && hwy::IsFloat<T>()) {
      if (job.reduction == Reduction::kMean) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) {
          totals[v] = Reducer<Reduction::kMean>::Finish(totals[v], Like(totals[v], count));
        }
      }
    }
    const int64_t at = segment * panel.out_pitch + panel.out_column;
    if constexpr (kIsHalf<typename Rows::Element>) {
      if (job.out_dtype != DataType::kFloat) {
        StorePanel(totals, static_cast<typename Rows::Element*>(job.out) + at, panel.width);
        continue;
      }
    }
    StorePanel(totals, static_cast<T*>(job.out) + at, panel.width);
  }
  return last;
}

template <class Rows, class D, class Out>
HWY_INLINE int64_t GatherRows(const SegmentReduction& job, const Panel& panel) {
  using T = typename Rows::Value;
  constexpr int kLanes = hn::MaxLanes(D());
  const Table table = job.table;
  const T* const weights = static_cast<const T*>(job.weights);
  const int64_t last_column = table.width - kLanes;
  const RowFetcher fetcher = {table.data, table.row_bytes, table.row_bytes - 1};
  const bool prefetch = panel.prefetch;
  const int64_t* row = panel.rows;
  const int64_t pitch = panel.out_pitch;
  Out* out = static_cast<Out*>(job.out) + panel.begin * pitch;
  for (int64_t p = panel.begin, end = panel.end; p < end; ++p, ++row, out += pitch) {
    if (HWY_UNLIKELY(!InRange(*row, table.rows))) return kBadId;
    if (prefetch) {
      fetcher.FetchAhead<0>(row);
      if (InRange(row[fetcher.kWhole], table.rows)) PrefetchRow(table, row[fetcher.kWhole]);
    }
    const WeightedRow<Rows, Reduction::kSum, D> values(
        table.Row<uint8_t>(*row), table.row_bytes - Rows::kTrailerBytes, weights ? weights[p] : 1);
    const auto copy = [&](int64_t column) HWY_ATTR {
      auto value = values.Load(Rows::kBits == 4 ? column >> 1 : column * (Rows::kBits / 8));
      if constexpr (Rows::kQuantized) value = hn::Add(value, Like(value, values.bias()));
      StoreAs(value, out + column);
    };
    int64_t column = 0;
    for (; column + kLanes < last_column; column += 2 * kLanes) {
      copy(column);
      copy(column + kLanes);
    }
    if (column < last_column) copy(column);
    copy(last_column);
  }
  return panel.end;
}

template <class Rows, class D>
int64_t GatherPanel(const SegmentReduction& job, const Panel& panel, int64_t, int64_t) {
  if constexpr (kIsHalf<typename Rows::Element>) {
    if (job.out_dtype != DataType::kFloat) {
      return GatherRows<Rows, D, typename Rows::Element>(job, panel);
    }
  }
  return GatherRows<Rows, D, typename Rows::Value>(job, panel);
}

// The kernels for the given numbers of vectors, in rising order, of at most kLanes lanes.
template <class Rows, Reduction kKind, int kLanes, int... kCounts>
constexpr PanelKernels::ForVectorSize KernelsFor() {
  using D = hn::CappedTag<typename Rows::Value, kLanes>;
  PanelKernels::ForVectorSize size = {hn::MaxLanes(D()), 0, {}, &GatherPanel<Rows, D>};
  ((size.kernels[size.max_vectors = kCounts] = &ReducePanel<Rows, kKind, D, kCounts>), ...);
  return size;
}

// The formats of embedding tables get a kernel for every width or for the usual ones; the rest make
// do with a few, to save compile time.
template <class Rows, Reduction kKind>
constexpr PanelKernels MakeKernels() {
  using Element = typename Rows::Element;
  constexpr bool kSum = kKind == Reduction::kSum;
  constexpr bool kFloat = std::is_same_v<Element, float>;
  constexpr auto kAnyRow = KernelsFor<Rows, kKind, Rows::kBits == 4 ? 2 : 1, 1>();
  PanelKernels all = {&WidenIds, {kAnyRow, kAnyRow, kAnyRow}};
  if constexpr (kFloat || Rows::kQuantized || (kSum && std::is_same_v<Element, Half>)) {
    all.sizes[1] = KernelsFor<Rows, kKind, 4, 1, 2>();
    if constexpr (kSum && (kFloat || Rows::kBits == 8) && HWY_MAX_BYTES >= 32) {
      all.sizes[0] = KernelsFor<Rows, kKind, 16, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12>();
    } else {
      all.sizes[0] = KernelsFor<Rows, kKind, 16, 1, 2, 4, 8>();
    }
    if constexpr (kSum && kFloat) all.sizes[2] = KernelsFor<Rows, kKind, 1, 1, 2, 3>();
  } else {
    all.sizes[0] = KernelsFor<Rows, kKind, 16, 1, 4>();
  }
  return all;
}

template <class Rows, Reduction kKind>
constexpr PanelKernels kKernels = MakeKernels<Rows, kKind>();

const PanelKernels* Choose(const SegmentReduction& job) {
  const PanelKernels* chosen = nullptr;
  DispatchReduction(job, [&]<class Rows, Reduction kKind>() { chosen = &kKernels<Rows, kKind>; });
  return chosen;
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(Choose);

const segment::PanelKernels& segment::ChoosePanelKernels(const SegmentReduction& job) {
  return *HWY_DYNAMIC_DISPATCH(Choose)(job);
}

}  // namespace doppio
#endif
