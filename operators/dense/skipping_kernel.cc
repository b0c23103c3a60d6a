#include "doppio/operators/dense/skipping_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "doppio/utils/host_device.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/dense/skipping_kernel.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/dense/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

// Every multiply-add loads a vector, so a piece of the right factor, kDepth by kMostVectors, must
// stay in the first-level cache while the rows pass.
constexpr int kMostVectors = 12;
constexpr int64_t kDepth = kLanes > 8 ? 32 : 64;
// The sums of a tile of rows stay in the second-level cache.
constexpr int64_t kMostColumns = 512;

// A bit for each of `count` values, up to kDepth. NaN is not zero.
HWY_INLINE uint64_t NonzeroBits(const float* values, int64_t count) {
  const auto zeros_at = [&](hn::Vec<decltype(kTag)> v, int64_t at)
                            HWY_ATTR { return hn::BitsFromMask(kTag, v == hn::Zero(kTag)) << at; };
  uint64_t zeros = 0;
  int64_t at = 0;
  if (count == kDepth) {
    UNROLLED for (; at < kDepth; at += kLanes) zeros |= zeros_at(hn::LoadU(kTag, values + at), at);
  }
  for (; at < count; at += kLanes) zeros |= zeros_at(hn::LoadN(kTag, values + at, count - at), at);
  return ~zeros;
}

// A block of kVectors, of which the last steps back to end at the edge. `terms` has the positions
// in depth that count, for each row.
template <int kVectors>
HWY_NOINLINE void Rows(const GemmBlock<float>& given, const uint64_t* terms) {
  const GemmBlock<float> block = given;  // in registers, whatever the stores do
  const int64_t last = block.columns - kLanes;
  const auto offset = [&](int v) { return v + 1 < kVectors ? v * kLanes : last; };
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* left = block.left + row * block.left_row_stride;
    hn::Vec<decltype(kTag)> sums[kVectors];
    UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(kTag);
    for (uint64_t rest = terms[row]; rest != 0; rest &= rest - 1) {
      const int64_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
      const auto factor = hn::Set(kTag, left[k]);
      const float* right = static_cast<const float*>(block.right) + k * block.right_depth_stride;
      asm("" : "+r"(right));  // or GCC gives every load an index, which slows it
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(factor, hn::LoadU(kTag, right + offset(v)), sums[v]);
      }
    }
    if (block.addend) {
      const float* addend = block.addend + row * block.addend_stride;
      UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] += hn::LoadU(kTag, addend + offset(v));
    }
    if (block.rectify) {
      UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] = Rectified(sums[v]);
    }
    float* out = block.out + row * block.out_stride;
    UNROLLED for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kTag, out + offset(v));
  }
}

template <int... kLess>
constexpr auto RowsByVectors(std::integer_sequence<int, kLess...>) {
  return std::array{&Rows<kLess + 1>...};
}

// Calls body(begin, end) on nearly equal parts of `columns`, of `most` vectors or fewer.
template <class Body>
HWY_INLINE void ForEachPart(int64_t columns, int64_t most, const Body& body) {
  // Parts start at cache lines.
  constexpr int64_t kUnit = std::max<int64_t>(kLanes, 16);
  int64_t parts = CeilDiv(columns, most * kLanes);
  for (int64_t begin = 0, end = 0; begin < columns; begin = end, --parts) {
    end = parts == 1 ? columns : begin + ((columns - begin) / parts + kUnit / 2) / kUnit * kUnit;
    body(begin, end);
  }
}

// Up to kSkippingRows by kMostColumns.
void MultiplyTile(const GemmBlock<float>& tile, bool skips) {
  static constexpr auto kRows = RowsByVectors(std::make_integer_sequence<int, kMostVectors>());
  uint64_t terms[kSkippingRows];
  GemmBlock<float> step = tile;
  for (int64_t k = 0; k < tile.depth; k += kDepth) {
    const int64_t depth = std::min(kDepth, tile.depth - k);
    step.left = tile.left + k;
    step.right = static_cast<const float*>(tile.right) + k * tile.right_depth_stride;
    step.rectify = tile.rectify && k + depth == tile.depth;
    const uint64_t all = ~uint64_t{0} >> (64 - depth);
    for (int64_t row = 0; row < tile.rows; ++row) {
      terms[row] = skips ? all & NonzeroBits(step.left + row * tile.left_row_stride, depth) : all;
    }
    ForEachPart(tile.columns, kMostVectors, [&](int64_t begin, int64_t end) HWY_ATTR {
      kRows[CeilDiv(end - begin, kLanes) - 1](step.Columns(begin, end), terms);
    });
    step.addend = tile.out;
    step.addend_stride = tile.out_stride;
  }
}

void Multiply(const GemmBlock<float>& block, bool skips) {
  const int64_t tile_rows = CeilDiv(block.rows, CeilDiv(block.rows, kSkippingRows));
  ForEachPart(block.columns, kMostColumns / kLanes, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t row = 0; row < block.rows; row += tile_rows) {
      MultiplyTile(block.Columns(begin, end).Rows(row, std::min(row + tile_rows, block.rows)),
                   skips);
    }
  });
}

bool Finite(const float* values, int64_t stride, int64_t rows, int64_t columns) {
  // x - x is +0 unless x is infinite or NaN.
  auto bits = hn::Zero(kTag);
  const auto add = [&](hn::Vec<decltype(kTag)> v) HWY_ATTR { bits = hn::Or(bits, hn::Sub(v, v)); };
  for (int64_t row = 0; row < rows; ++row, values += stride) {
    int64_t j = 0;
#pragma GCC unroll 4
    for (; j + kLanes <= columns; j += kLanes) add(hn::LoadU(kTag, values + j));
    if (j < columns) add(hn::LoadN(kTag, values + j, columns - j));
  }
  return hn::AllTrue(kTag, bits == hn::Zero(kTag));
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(Multiply);
HWY_EXPORT(Finite);

bool SuitsSkipping(int64_t columns, int64_t depth) {
  return columns > 5 * GemmKernelsFor<float>(DataType::kFloat).lanes && depth >= 32;
}

void MultiplySkippingZeros(const GemmBlock<float>& block, bool right_is_finite) {
  HWY_DYNAMIC_DISPATCH(Multiply)(block, right_is_finite);
}

bool AllFinite(const float* values, int64_t stride, int64_t rows, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(Finite)(values, stride, rows, columns);
}

}  // namespace doppio
#endif
