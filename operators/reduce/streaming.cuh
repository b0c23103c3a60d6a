#pragma once

#include <algorithm>
#include <bit>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/operators/reduce/pass.h"
#include "doppio/operators/reduce/reducers.h"

// A first pass over a large, dense matrix of floats. The generic reduction works out an address and
// its bounds for each load, which takes more instructions than a GPU can issue at its memory's
// speed. Here a thread has one stride, and four loads in flight.
namespace doppio::streaming {

inline constexpr int64_t kLeastElements = 1 << 20;

struct Plan {
  const float* in;
  // [outer, parts, inner]: the results if there is one part, and otherwise totals.
  float* out;
  int64_t parts;  // 0 if this pass does not apply
  float divisor;  // of a mean's results, or else 1

  int64_t tasks;
  int64_t plane;   // the elements at one outer position
  int64_t slices;  // that a plane is cut into
  int64_t span;    // the elements of a slice
  int64_t stride;  // from one load of a thread to its next
  int lanes;       // that share a row; 0 for columns
  bool packed;
};

// Combines the N elements at first, first + stride, ... that are before `end`, each on its own.
template <Reduction kKind, int N>
__device__ Packet<float, N> FoldStrided(const float* in, int64_t first, int64_t end,
                                        int64_t stride) {
  using Policy = scalar::Reducer<kKind>;
  constexpr int kInFlight = 4;
  Packet<float, N> identity;
  for (float& value : identity.at) value = Policy::template kIdentity<float>;
  Packet<float, N> totals = identity;
  const int64_t whole = end & -N;
#pragma unroll 1
  for (int64_t at = first; at < whole; at += kInFlight * stride) {
    Packet<float, N> packets[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      packets[k] = identity;
      if (at + k * stride < whole)
        packets[k] = *reinterpret_cast<const Packet<float, N>*>(in + at + k * stride);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) totals.at[i] = Policy::Combine(totals.at[i], packets[k].at[i]);
    }
  }
  if (whole < end && whole >= first && (whole - first) % stride == 0) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (whole + i < end) totals.at[i] = Policy::Combine(totals.at[i], in[whole + i]);
    }
  }
  return totals;
}

// `index` counts the slices of all planes.
template <Reduction kKind, int N>
__device__ Packet<float, N> FoldSlice(const Plan& plan, int64_t index, int64_t offset) {
  const int64_t plane = plan.slices == 1 ? index : index / plan.slices;
  const int64_t begin = (index - plane * plan.slices) * plan.span;
  const int64_t end = begin + plan.span < plan.plane ? begin + plan.span : plan.plane;
  return FoldStrided<kKind, N>(plan.in + plane * plan.plane, begin + offset, end, plan.stride);
}

// A group of lanes takes a slice of a row.
template <Reduction kKind, int N>
__global__ void RowsKernel(const __grid_constant__ Plan plan) {
  using Policy = scalar::Reducer<kKind>;
  const int lane = threadIdx.x & (plan.lanes - 1), shift = __ffs(plan.lanes) - 1;
  for (int64_t first = (GlobalThread() - threadIdx.x) >> shift; first < plan.tasks;
       first += GlobalThreads() >> shift) {
    const int64_t task = first + (threadIdx.x >> shift);
    float total = Policy::template kIdentity<float>;
    if (task < plan.tasks) {
      const Packet<float, N> totals = FoldSlice<kKind, N>(plan, task, lane * N);
#pragma unroll
      for (int i = 0; i < N; ++i) total = Policy::Combine(total, totals.at[i]);
    }
    total = GroupReduce(total, plan.lanes, [](float a, float b) { return Policy::Combine(a, b); });
    if (task < plan.tasks && lane == 0)
      plan.out[task] = plan.divisor == 1 ? total : total / plan.divisor;
  }
}

// A thread takes four columns of a slice. Several narrow rows count as one of `stride` columns.
template <Reduction kKind>
__global__ void ColumnsKernel(const __grid_constant__ Plan plan) {
  const int64_t packets = plan.stride / 4;
  for (int64_t task = GlobalThread(); task < plan.tasks; task += GlobalThreads()) {
    const int64_t slice = task / packets;
    Packet<float, 4> totals = FoldSlice<kKind, 4>(plan, slice, (task - slice * packets) * 4);
    if (plan.divisor != 1) {
      for (float& total : totals.at) total /= plan.divisor;
    }
    reinterpret_cast<Packet<float, 4>*>(plan.out)[task] = totals;
  }
}

// Fills in all but the pointers and the divisor. Both pointers must be aligned to 16.
inline Plan MakePlan(const Extent& extent) {
  const auto [outer, count, inner] = extent;
  Plan plan = {};
  plan.plane = count * inner;
  const int64_t elements = outer * plan.plane;
  plan.packed = outer == 1 || plan.plane % 4 == 0;
  // A thread's loads: enough to leave few totals, and few enough to fill a GPU and to be accurate.
  const int64_t steps = std::clamp<int64_t>(elements >> 20, 16, 128);
  // A warp reads neighbours, so it takes narrow or odd rows several at a time.
  int64_t rows = 1;
  if (inner == 1) {
    const int width = plan.packed ? 4 : 1;
    const int64_t loads = CeilDiv<int64_t>(count, width);
    plan.lanes = std::bit_ceil<uint64_t>(
        std::clamp<int64_t>(CeilDiv<int64_t>(loads, 4), std::min<int64_t>(loads, 4), kWarpSize));
    plan.stride = plan.lanes * width;
  } else {
    if (inner < 128 || inner % 4 != 0) rows = RoundUp<int64_t>(CeilDiv<int64_t>(512, inner), 4);
    plan.stride = rows * inner;
  }
  plan.span = steps * plan.stride;
  plan.slices = CeilDiv(plan.plane, plan.span);
  plan.tasks = outer * plan.slices * (inner == 1 ? 1 : plan.stride / 4);
  const bool applies = elements >= kLeastElements &&
                       (inner == 1 || (plan.packed && (rows == 1 || count >= 16 * rows)));
  plan.parts = applies ? plan.slices * rows : 0;
  return plan;
}

// `kKind` is a sum, a maximum or a minimum.
template <Reduction kKind>
void Run(Device device, const Plan& plan) {
  if (plan.lanes == 0) return Launch(device, {GridFor(plan.tasks)}, ColumnsKernel<kKind>, plan);
  Launch(device, {GridFor(plan.tasks, kBlockSize / plan.lanes)},
         plan.packed ? RowsKernel<kKind, 4> : RowsKernel<kKind, 1>, plan);
}

}  // namespace doppio::streaming
