#pragma once

#include "doppio/core/context.h"
#include "doppio/core/shape_context.h"
#include "doppio/operators/segment/rows.h"

// Lengths, sorted ids and unsorted ids all come down to offsets: segment s is the positions from
// offsets[s] to offsets[s + 1].
namespace doppio::segment {

// More than any tensor has elements. Sums of lengths stop here, and so cannot overflow.
inline constexpr int64_t kTooMany = int64_t{1} << 59;

inline constexpr char kNegativeLength[] =
    "has {value} at position {position}, but no length is negative";

// The running sum of lengths that are not yet checked. Whatever they hold, the offsets never fall,
// and stay within `limit`.
struct LengthsScan {
  DOPPIO_HD static int64_t Add(int64_t a, int64_t b) { return a + b < kTooMany ? a + b : kTooMany; }

  DOPPIO_HD int64_t Read(int64_t segment) const {
    const int64_t length = lengths[segment];
    if (length >= 0) return length < kTooMany ? length : kTooMany;
    negative.Report(segment, length);
    return 0;
  }

  // Takes the sum of the lengths before `segment`, for each one up to and including `segments`.
  DOPPIO_HD void Write(int64_t segment, int64_t sum) const {
    const bool is_total = segment == segments;
    if (is_total && (ranges ? sum > limit : sum != limit)) bad_total.Report(0, sum);
    if (!ranges) {
      offsets[segment] = sum > limit || is_total ? limit : sum;
    } else if (!is_total) {
      ranges[2 * segment] = sum;
      ranges[2 * segment + 1] = lengths[segment];
    }
  }

  IntArray lengths;
  int64_t segments;
  // What the lengths must add up to, or for ranges, not exceed.
  int64_t limit;
  FaultSink negative;
  FaultSink bad_total;
  // One of the two: segments + 1 offsets, or the start and length of each segment.
  int64_t* offsets;
  int32_t* ranges;
};

void Scan(CPUContext& context, const LengthsScan& scan, Scratch& scratch);
void Scan(CUDAContext& context, const LengthsScan& scan, Scratch& scratch);

// Whether each segment has exactly one position, as a one-hot feature's do. Then no offsets are
// needed. On a GPU it is not worth a wait to find out.
bool AllOnes(CPUContext& context, const Tensor& lengths, int64_t positions);
inline bool AllOnes(CUDAContext&, const Tensor&, int64_t) { return false; }

// counts[s] is how often s occurs. Ids out of range are passed over.
void CountIds(CPUContext& context, IntArray ids, int64_t size, int64_t segments, int64_t* counts);
void CountIds(CUDAContext& context, IntArray ids, int64_t size, int64_t segments, int64_t* counts);

// For shape functions. Each checks the values of the host input `input`.
int64_t SumOfLengths(const ShapeContext& shapes, int input);
// These give the last or the largest id plus 1. A `limit` below 0 is none.
int64_t CountSortedSegments(const ShapeContext& shapes, int input, bool allow_gaps, int64_t limit);
int64_t CountUnsortedSegments(const ShapeContext& shapes, int input, int64_t limit);

// The segments of one operator, on its device. The memory is kept from run to run.
class Segments {
 public:
  // `lengths` is the operator's input number `input`, on the host or on the device.
  template <class Context>
  void FromLengths(Context& context, const Tensor& lengths, int input, int64_t positions) {
    const Device device = context.device();
    const void* values = lengths.raw_data();
    if (lengths.device() != device && lengths.numel() > 0) {
      values = uploaded_.Upload(device, static_cast<const char*>(values), lengths.nbytes());
    }
    int64_t* offsets = built_.Reserve<int64_t>(device, lengths.numel() + 1);
    Scan(context,
         {IntArray::Of(values, lengths.dtype()), lengths.numel(), positions,
          context.Guard({input, kNegativeLength}),
          context.Guard(
              {input, "adds up to {value}, but there are {limit} rows to divide", positions}),
          offsets, nullptr},
         block_sums_);
    offsets_ = offsets;
  }

  // `ids` is on the host, and checked.
  void FromIds(Device device, const Tensor& ids, int64_t segments, bool sorted);

  // `ids` is the input number `input`, on the GPU and not yet checked.
  void FromIdsOnGpu(CUDAContext& context, const Tensor& ids, int input, int64_t segments);

  const int64_t* offsets() const { return offsets_; }
  // For unsorted ids, their positions segment by segment, each in rising order. Otherwise null.
  const int64_t* order() const { return order_; }

 private:
  const int64_t* offsets_ = nullptr;
  const int64_t* order_ = nullptr;
  Scratch built_;
  Scratch uploaded_;
  Scratch block_sums_;
  Scratch sorted_;
};

// Calls body(position, segment) for every position; offsets.cuh has the CUDA twin. `body` only
// writes that position's result, and may be called for it with earlier segments first.
template <class Body>
void ForEachPosition(CPUContext&, const int64_t* offsets, int64_t segments, int64_t positions,
                     const Body& body) {
  // Whole blocks, which overshoot a segment's end, are vector stores with few branches to miss.
  constexpr int64_t kBlock = 16;
  if (positions == 0) return;
  const int64_t grain = GrainForBytes(8 * (positions / segments + 1));
  ParallelFor(segments, grain, [&](int64_t first, int64_t last) {
    const Body local = body;
    const int64_t range_end = offsets[last];
    for (int64_t segment = first; segment < last; ++segment) {
      const int64_t end = offsets[segment + 1];
      int64_t p = offsets[segment];
      for (; p < end && p + kBlock <= range_end; p += kBlock) {
#ifndef __CUDACC__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
        for (int i = 0; i < kBlock; ++i) local(p + i, segment);
      }
      for (; p < end; ++p) local(p, segment);
    }
  });
}

template <class T>
struct WriteSegmentId {
  DOPPIO_HD void operator()(int64_t position, int64_t segment) const { to[position] = segment; }

  T* to;
};

}  // namespace doppio::segment
