#pragma once

#include <cstdint>
#include <span>

namespace doppio {

// Pairs of rows that have one row in common, and where their products go.
struct PairGroup {
  static constexpr int kSize = 8;

  int32_t shared;
  int32_t others[kSize];
  int32_t to[kSize];
};

// The dot products of rows of `length` floats, a whole number of vectors, that are `pitch` apart.
// With `by_lane` the lanes are not added up, and each product is a vector of `out`.
void MultiplyPairs(std::span<const PairGroup> groups, const float* rows, int64_t pitch,
                   int64_t length, bool by_lane, float* out);

}  // namespace doppio
