#pragma once

#include "doppio/core/cuda/launch.cuh"
#include "doppio/operators/segment/offsets.h"

namespace doppio::segment {

inline constexpr int kWarps = kBlockSize / kWarpSize;

struct Prefix {
  int64_t before;  // the sum over the block's earlier threads
  int64_t total;
};

// The whole block must call it. It uses the first kWarps int64 of shared memory.
__device__ inline Prefix BlockScan(int64_t value) {
  int64_t* warp_sums = SharedMemory<int64_t>();
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int64_t earlier = __shfl_up_sync(kFullWarp, value, distance);
    if (lane >= distance) value = LengthsScan::Add(earlier, value);
  }
  if (lane == kWarpSize - 1) warp_sums[warp] = value;
  const int64_t in_warp = __shfl_up_sync(kFullWarp, value, 1);
  __syncthreads();
  Prefix prefix = {0, 0};
  for (int w = 0; w < kWarps; ++w) {
    if (w == warp) prefix.before = LengthsScan::Add(prefix.total, lane > 0 ? in_warp : 0);
    prefix.total = LengthsScan::Add(prefix.total, warp_sums[w]);
  }
  __syncthreads();
  return prefix;
}

// A thread for each position searches for its segment, so that ragged segments load the threads
// evenly and the writes coalesce.
template <class Body>
struct WithSegment {
  __device__ void operator()(int64_t position) const {
    int64_t low = 0;
    for (int64_t high = segments; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (offsets[middle] <= position ? low : high) = middle;
    }
    body(position, low);
  }

  const int64_t* offsets;
  int64_t segments;
  Body body;
};

template <class Body>
void ForEachPosition(CUDAContext& context, const int64_t* offsets, int64_t segments,
                     int64_t positions, const Body& body) {
  ForEachIndex(context, positions, 8, WithSegment<Body>{offsets, segments, body});
}

}  // namespace doppio::segment
