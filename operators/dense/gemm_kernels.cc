#include "doppio/operators/dense/gemm_kernels.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/dense/gemm_kernels.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/dense/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

// Each element of the result is summed in the same order whatever the shape of its tile, so it does
// not matter where threads cut the product.

template <class S>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<S>());

template <class V, class S>
HWY_INLINE V Activated(V sum, const GemmBlock<S>& block) {
  return block.rectify ? Rectified(sum) : sum;
}

// Stores the first `count` lanes of `sum` + addend at (row, column).
template <class D, class S>
HWY_NOINLINE void FinishPart(D d, hn::Vec<D> sum, const GemmBlock<S>& block, int64_t row,
                             int64_t column, size_t count) {
  if (block.addend) sum += hn::LoadN(d, block.addend + row * block.addend_stride + column, count);
  hn::StoreN(Activated(sum, block), d, block.out + row * block.out_stride + column, count);
}

// The microkernel: tiles of kRows by kVectors, from `row` down and over the columns [begin, end).
// A last tile of two vectors may be narrower than that, and its vectors then overlap. One of a
// single vector may be any width.
template <int kRows, int kVectors, bool kCopies = false, class S>
HWY_NOINLINE void Tiles(const GemmBlock<S>& block, int64_t row, int64_t begin, int64_t end) {
  constexpr hn::ScalableTag<S> d;
  constexpr int64_t kPanel = 2 * kLanes<S>;
  const int64_t row_stride = block.left_row_stride;
  const int64_t left_step = block.left_depth_stride;
  const int64_t right_step = block.right_depth_stride;
  const int64_t panel_stride = kPanel * block.right_column_stride;
  S* copy = block.copy;
  for (int64_t column = begin; column < end; column += kVectors * kLanes<S>) {
    const int64_t second = kVectors == 2 ? std::min(end - column, kPanel) - kLanes<S> : kLanes<S>;
    const S* left = block.left + row * row_stride;
    const S* right = static_cast<const S*>(block.right) + column * block.right_column_stride;

    hn::Vec<decltype(d)> sums[kRows][kVectors];
    UNROLLED for (int r = 0; r < kRows; ++r) {
      UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    int64_t k = block.depth;
    do {
      hn::Vec<decltype(d)> b[kVectors];
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        b[v] = hn::LoadU(d, right + v / 2 * panel_stride + v % 2 * second);
        if constexpr (kCopies) hn::StoreU(b[v], d, std::exchange(copy, copy + kLanes<S>));
      }
      UNROLLED for (int r = 0; r < kRows; ++r) {
        const auto a = hn::Set(d, left[r * row_stride]);
        UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a, b[v], sums[r][v]);
      }
      left += left_step;
      right += right_step;
    } while (--k > 0);

    if (kVectors == 1 && end - column < kLanes<S>) {
      UNROLLED for (int r = 0; r < kRows; ++r) {
        FinishPart(d, sums[r][0], block, row + r, column, end - column);
      }
      return;
    }
    // All loads come before the stores, as overlapping vectors may accumulate into `out`.
    if (block.addend) {
      const S* addend = block.addend + row * block.addend_stride + column;
      UNROLLED for (int r = 0; r < kRows; ++r) {
        UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[r][v] += hn::LoadU(d, addend + r * block.addend_stride + v * second);
        }
      }
    }
    const int64_t out_stride = block.out_stride;
    S* out = block.out + row * out_stride + column;
    UNROLLED for (int r = 0; r < kRows; ++r) {
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(Activated(sums[r][v], block), d, out + r * out_stride + v * second);
      }
    }
  }
}

// All columns of kRows rows.
template <int kRows, class S>
void Strip(const GemmBlock<S>& block, int64_t row) {
  int64_t column = 0;
  if constexpr (kRows <= 2) {
    // It takes eight sums to hide the latency of a multiply-add.
    constexpr int kVectors = 8 / kRows;
    column = block.columns - block.columns % (kVectors * kLanes<S>);
    if (column > 0) Tiles<kRows, kVectors>(block, row, 0, column);
  }
  const int64_t rest = block.columns % (2 * kLanes<S>);
  const int64_t single = rest <= kLanes<S> ? block.columns - rest : block.columns;
  if (column < single) Tiles<kRows, 2>(block, row, column, single);
  if (single < block.columns) Tiles<kRows, 1>(block, row, single, block.columns);
}

template <class S>
void Panels(const GemmBlock<S>& block) {
  static constexpr void (*kShortStrips[kTileRows - 1])(const GemmBlock<S>&, int64_t) = {
      Strip<1, S>, Strip<2, S>, Strip<3, S>, Strip<4, S>, Strip<5, S>};
  if (block.copy && block.rows > kTileRows) {
    Tiles<kTileRows, 2, true>(block, 0, 0, block.columns);
    GemmBlock<S> rest = block.Rows(kTileRows, block.rows);
    rest.right = std::exchange(rest.copy, nullptr);
    rest.right_depth_stride = 2 * kLanes<S>;
    rest.right_column_stride = block.depth;
    return Panels(rest);
  }
  int64_t row = 0;
  for (; row + kTileRows <= block.rows; row += kTileRows) Strip<kTileRows>(block, row);
  if (row < block.rows) kShortStrips[block.rows - row - 1](block, row);
}

constexpr int kDotColumns = 4;

// Stores the totals of the first `count` of `sums`, plus the addend, from (row, column) on.
template <class D, class S>
HWY_INLINE void FinishDots(D d, const hn::Vec<D> (&sums)[kDotColumns], const GemmBlock<S>& block,
                           int64_t row, int64_t column, int64_t count) {
  constexpr hn::Full128<S> narrow;
  if constexpr (std::is_same_v<S, float>) {
    auto totals = TotalsOfFour(d, sums[0], sums[1], sums[2], sums[3]);
    if (count < kDotColumns) return FinishPart(narrow, totals, block, row, column, count);
    if (block.addend) {
      totals += hn::LoadU(narrow, block.addend + row * block.addend_stride + column);
    }
    hn::StoreU(Activated(totals, block), narrow, block.out + row * block.out_stride + column);
  } else {
    const auto low = SumOfBlocks(d, FoldPair(d, sums[0], sums[1]));
    const auto high = SumOfBlocks(d, FoldPair(d, sums[2], sums[3]));
    FinishPart(narrow, low, block, row, column, count);
    if (count > 2) FinishPart(narrow, high, block, row, column + 2, count - 2);
  }
}

// The dot products of kRows rows with up to kDotColumns columns.
template <int kRows, class T, class S>
HWY_NOINLINE void DotTile(const GemmBlock<S>& block, int64_t row, int64_t column) {
  constexpr hn::ScalableTag<S> d;
  const int64_t count = std::min<int64_t>(kDotColumns, block.columns - column);
  const int64_t depth = block.depth;
  const S* left[kRows];
  const T* right[kDotColumns];
  hn::Vec<decltype(d)> sums[kRows][kDotColumns];
  UNROLLED for (int r = 0; r < kRows; ++r) left[r] = block.left + (row + r) * block.left_row_stride;
  UNROLLED for (int c = 0; c < kDotColumns; ++c) {
    // Columns beyond the edge repeat the first.
    right[c] = static_cast<const T*>(block.right) +
               (column + (c < count ? c : 0)) * block.right_column_stride;
  }

  // The last vector steps back to end at the edge. Both factors are cleared where it overlaps the
  // one before, since zero times infinity is not zero.
  const int64_t last = depth - kLanes<S>;
  const auto repeated = hn::FirstN(d, -depth & (kLanes<S> - 1));
  hn::Vec<decltype(d)> a[kRows];
  UNROLLED for (int r = 0; r < kRows; ++r) {
    a[r] = hn::IfThenZeroElse(repeated, hn::LoadU(d, left[r] + last));
  }
  UNROLLED for (int c = 0; c < kDotColumns; ++c) {
    const auto b = hn::IfThenZeroElse(repeated, LoadAs(d, right[c] + last));
    UNROLLED for (int r = 0; r < kRows; ++r) sums[r][c] = a[r] * b;
  }
  // The tiles of these columns take turns to fetch the next ones.
  const int64_t next = std::min(column + kDotColumns + row / 3 % kDotColumns, block.columns - 1);
  const T* ahead = right[0] + (next - column) * block.right_column_stride;
  for (int64_t k = 0; k < last; k += kLanes<S>) {
    if (kRows > 1) __builtin_prefetch(ahead + k, 0, 2);
    UNROLLED for (int r = 0; r < kRows; ++r) a[r] = hn::LoadU(d, left[r] + k);
    UNROLLED for (int c = 0; c < kDotColumns; ++c) {
      const auto b = LoadAs(d, right[c] + k);
      UNROLLED for (int r = 0; r < kRows; ++r) sums[r][c] = hn::MulAdd(a[r], b, sums[r][c]);
    }
  }
  UNROLLED for (int r = 0; r < kRows; ++r) FinishDots(d, sums[r], block, row + r, column, count);
}

template <class T, class S = ComputeType<T>>
void Dots(const GemmBlock<S>& block) {
  // Many rows are taken in groups that stay in the cache while the columns pass.
  constexpr int64_t kGroup = 48;
  for (int64_t first = 0; first < block.rows; first += kGroup) {
    const int64_t end = std::min(first + kGroup, block.rows);
    for (int64_t column = 0; column < block.columns; column += kDotColumns) {
      int64_t row = first;
      // A single row has too few sums to be fast, so four rows go as two and two.
      for (; end - row > 4 || end - row == 3; row += 3) DotTile<3, T>(block, row, column);
      for (; end - row >= 2; row += 2) DotTile<2, T>(block, row, column);
      if (row < end) DotTile<1, T>(block, row, column);
    }
  }
}

GemmKernels<float> FloatKernels(DataType dtype) {
  return {kLanes<float>, Panels<float>,
          dtype == DataType::kFloat     ? Dots<float>
          : dtype == DataType::kFloat16 ? Dots<Half>
                                        : Dots<BFloat16>};
}

GemmKernels<double> DoubleKernels() { return {kLanes<double>, Panels<double>, Dots<double>}; }

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(FloatKernels);
HWY_EXPORT(DoubleKernels);

template <>
GemmKernels<float> GemmKernelsFor(DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(FloatKernels)(dtype);
}

template <>
GemmKernels<double> GemmKernelsFor(DataType /*dtype*/) {
  return HWY_DYNAMIC_DISPATCH(DoubleKernels)();
}

}  // namespace doppio
#endif
