#include "doppio/operators/segment/offsets.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace doppio::segment {
namespace {

// A running sum gains little from wider vectors, so the baseline instruction set serves.
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::Full128<int32_t> kFour;
using Four = hn::Vec128<int32_t>;

// A length that does not fit comes out negative.
Four LoadLengths(const int32_t* from) { return hn::LoadU(kFour, from); }
Four LoadLengths(const int64_t* from) {
  const hn::Full128<int64_t> d;
  const Four low = hn::BitCast(kFour, hn::LoadU(d, from));
  const Four high = hn::BitCast(kFour, hn::LoadU(d, from + 2));
  const auto large = hn::ConcatOdd(kFour, high, low) != hn::Zero(kFour);
  return hn::Or(hn::ConcatEven(kFour, high, low), hn::VecFromMask(kFour, large));
}

// Writes a pair of int32 for each of `count` lengths, a multiple of 4: the sum of those before it,
// and with kRanges the length, or else 0, which makes the pair an int64. Returns the sum of all,
// or -1 if a length is negative or the sum may not fit.
template <bool kRanges, class T>
int64_t ScanByFours(const T* lengths, int64_t count, void* pairs) {
  Four total = hn::Zero(kFour), all_lengths = total, all_totals = total;
  for (int64_t i = 0; i < count; i += 4) {
    const Four length = LoadLengths(lengths + i);
    const Four two = length + hn::ShiftLeftLanes<1>(kFour, length);
    const Four ends = total + (two + hn::ShiftLeftLanes<2>(kFour, two));
    hn::StoreInterleaved2(ends - length, kRanges ? length : hn::Zero(kFour), kFour,
                          static_cast<int32_t*>(pairs) + 2 * i);
    total = hn::Broadcast<3>(ends);
    all_lengths |= length;
    all_totals |= total;
  }
  // Four lengths below 2^29 cannot carry the total past the negative numbers.
  const Four wrong = hn::ShiftRight<29>(all_lengths) | hn::ShiftRight<31>(all_totals);
  return hn::AllTrue(kFour, wrong == hn::Zero(kFour)) ? hn::GetLane(total) : -1;
}

void RequireIdInRange(const ShapeContext& shapes, int input, int64_t position, int64_t id,
                      int64_t limit) {
  DOPPIO_ENFORCE(id >= 0, "{} has {} at position {}, but no id is negative", shapes.name(input), id,
                 position);
  DOPPIO_ENFORCE(limit < 0 || id < limit, "{} has {} at position {}, but the output has {} rows",
                 shapes.name(input), id, position, limit);
  DOPPIO_ENFORCE(id < kTooMany, "{} has {} at position {}, but no tensor has that many rows",
                 shapes.name(input), id, position);
}

void OffsetsOfSortedIds(const Tensor& ids, int64_t segments, int64_t* offsets) {
  std::fill_n(offsets, segments + 1, 0);
  // The last write for an id is its segment's end, so the loop needs no branch.
  VisitInts(IntArray::Of(ids), [offsets, size = ids.numel()](const auto* id) {
    for (int64_t i = 0; i < size; ++i) offsets[int64_t{id[i]} + 1] = i + 1;
  });
  int64_t end = 0;
  for (int64_t s = 1; s <= segments; ++s) offsets[s] = end = std::max(end, offsets[s]);
}

void GroupIds(const Tensor& ids, int64_t segments, int64_t* offsets, int64_t* order) {
  // A counting sort, in which a segment's cursor ends up as the next one's offset.
  int64_t* const cursors = offsets + 1;
  std::fill_n(offsets, segments + 1, 0);
  VisitInts(IntArray::Of(ids), [=, size = ids.numel()](const auto* id) {
    for (int64_t i = 0; i < size; ++i) ++cursors[id[i]];
    int64_t sum = 0;
    for (int64_t s = 0; s < segments; ++s) sum += std::exchange(cursors[s], sum);
    for (int64_t i = 0; i < size; ++i) order[cursors[id[i]]++] = i;
  });
}

}  // namespace

[[gnu::flatten]] void Scan(CPUContext&, const LengthsScan& scan, Scratch&) {
  const int64_t segments = scan.segments;
  // First with no branch, and only if a length turns out wrong or huge, again with care.
  int64_t segment = segments / 4 * 4;
  int64_t sum = 0;
  VisitInts(scan.lengths, [&](const auto* lengths) {
    sum = scan.ranges ? ScanByFours<true>(lengths, segment, scan.ranges)
                      : ScanByFours<false>(lengths, segment, scan.offsets);
  });
  if (sum < 0 || sum > scan.limit) segment = sum = 0;
  for (; segment < segments; ++segment) {
    scan.Write(segment, sum);
    sum = LengthsScan::Add(sum, scan.Read(segment));
  }
  scan.Write(segments, sum);
}

bool AllOnes(CPUContext&, const Tensor& lengths, int64_t positions) {
  if (positions == 0 || lengths.numel() != positions) return false;
  // The first is 1, and each equals the next.
  const char* bytes = static_cast<const char*>(lengths.raw_data());
  const int64_t size = lengths.element_size();
  return IntArray::Of(lengths)[0] == 1 &&
         (positions == 1 || std::memcmp(bytes, bytes + size, (positions - 1) * size) == 0);
}

void CountIds(CPUContext&, IntArray ids, int64_t size, int64_t segments, int64_t* counts) {
  std::fill_n(counts, segments, 0);
  VisitInts(ids, [&](const auto* id) {
    for (int64_t i = 0; i < size; ++i) {
      if (InRange(id[i], segments)) ++counts[id[i]];
    }
  });
}

int64_t SumOfLengths(const ShapeContext& shapes, int input) {
  const IntView lengths = shapes.ints(input);
  int64_t sum = 0;
  for (int64_t i = 0; i < lengths.size(); ++i) {
    const int64_t length = lengths[i];
    DOPPIO_ENFORCE(length >= 0, "{} has {} at position {}, but no length is negative",
                   shapes.name(input), length, i);
    DOPPIO_ENFORCE(length < kTooMany - sum, "{} adds up to more rows than a tensor can have",
                   shapes.name(input));
    sum += length;
  }
  return sum;
}

int64_t CountSortedSegments(const ShapeContext& shapes, int input, bool allow_gaps, int64_t limit) {
  const IntView ids = shapes.ints(input);
  if (ids.size() == 0) return 0;
  RequireIdInRange(shapes, input, 0, ids[0], limit);
  DOPPIO_ENFORCE(allow_gaps || ids[0] == 0, "{} starts with {}, but sorted ids start with 0",
                 shapes.name(input), ids[0]);
  for (int64_t i = 1; i < ids.size(); ++i) {
    DOPPIO_ENFORCE(ids[i] >= ids[i - 1], "{} has {} after {} at position {}, but must be sorted",
                   shapes.name(input), ids[i], ids[i - 1], i);
    DOPPIO_ENFORCE(allow_gaps || ids[i] - ids[i - 1] <= 1,
                   "{} has {} after {} at position {}, but must leave no gaps", shapes.name(input),
                   ids[i], ids[i - 1], i);
  }
  const int64_t last = ids.size() - 1;
  RequireIdInRange(shapes, input, last, ids[last], limit);
  return ids[last] + 1;
}

int64_t CountUnsortedSegments(const ShapeContext& shapes, int input, int64_t limit) {
  const IntView ids = shapes.ints(input);
  const int64_t bound = limit < 0 ? kTooMany : limit;
  int64_t largest = -1;
  for (int64_t i = 0; i < ids.size(); ++i) {
    if (!InRange(ids[i], bound)) RequireIdInRange(shapes, input, i, ids[i], limit);
    largest = std::max(largest, ids[i]);
  }
  return largest + 1;
}

void Segments::FromIds(Device device, const Tensor& ids, int64_t segments, bool sorted) {
  const int64_t size = segments + 1 + (sorted ? 0 : ids.numel());
  int64_t* built = built_.Reserve<int64_t>(Device::Cpu(), size);
  if (sorted) {
    OffsetsOfSortedIds(ids, segments, built);
  } else {
    GroupIds(ids, segments, built, built + segments + 1);
  }
  offsets_ = device.is_cpu() ? built : uploaded_.Upload(device, built, size);
  order_ = sorted ? nullptr : offsets_ + segments + 1;
}

}  // namespace doppio::segment
