// The GPU's segment reduction, for offsets that are already known.

#include "doppio/operators/segment/segment_reduce.h"

#include "doppio/operators/segment/teams.cuh"

namespace doppio::segment {
namespace {

// Division is slow on a GPU, and most divisors here are 1.
__device__ int64_t Divide(int64_t a, int64_t b) { return b == 1 ? a : a / b; }

template <class Rows, Reduction kKind, int kSize>
__global__ void __launch_bounds__(kBlockSize, 2) ReduceKernel(SegmentReduction job, Teams teams) {
  using T = typename Rows::Value;
  const int64_t items = job.segments * teams.pieces * teams.tiles;
  ForEachItem(items, teams.lanes(), [&](int64_t item, int lane, bool active) {
    const int64_t out_row = Divide(item, teams.tiles);
    const int64_t segment = Divide(out_row, teams.pieces);
    const int64_t tile = item - out_row * teams.tiles;
    const int64_t column = (tile * teams.column_lanes + (lane & (teams.column_lanes - 1))) * kSize;
    const int row_lane = lane / teams.column_lanes;
    active = active && column < job.table.width;
    const int64_t first = active ? job.Offset(segment) : 0;
    const int64_t length = active ? job.Offset(segment + 1) - first : 0;
    const int64_t piece = out_row - segment * teams.pieces;
    T values[kSize];
    ReduceOnTeam<Rows, kKind>(job, teams, row_lane, first + Divide(length * piece, teams.pieces),
                              first + Divide(length * (piece + 1), teams.pieces), column, values);
    if (!active || row_lane > 0) return;

    if (teams.partials)
      return StorePacket<T>(values, teams.partials, out_row * job.table.width + column);
    const int64_t at = out_row * job.OutPitch() + column;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = FinishSegment(job.reduction, values[i], length);
    if constexpr (kIsHalf<typename Rows::Element>) {
      if (job.out_dtype != DataType::kFloat) {
        return StorePacket<typename Rows::Element>(values, job.out, at);
      }
    }
    StorePacket<T>(values, job.out, at);
  });
}

template <class T, Reduction kKind>
struct CombinePieces {
  __device__ void operator()(int64_t at) const {
    const int64_t width = job.table.width;
    const int64_t segment = at / width;
    const T* partial = partials + segment * pieces * width + at % width;
    Wide<T> total = partial[0];
    for (int64_t i = 1; i < pieces; ++i) {
      total = scalar::Reducer<kKind>::Combine(total, Wide<T>{partial[i * width]});
    }
    const int64_t length = job.Offset(segment + 1) - job.Offset(segment);
    StoreValue(FinishSegment(job.reduction, static_cast<T>(total), length), job.out, job.out_dtype,
               segment * job.OutPitch() + at % width);
  }

  SegmentReduction job;
  const T* partials;
  int64_t pieces;
};

}  // namespace

void ReduceRows(CUDAContext& context, const SegmentReduction& job, Scratch& scratch) {
  DispatchReduction(job, [&]<class Rows, Reduction kKind>() {
    using T = typename Rows::Value;
    constexpr int kSize = kPacketSize<Rows>;
    const int64_t width = job.table.width;
    const bool packed = IsPacked<Rows>(job.table);
    Teams teams = PlanTeams(job, packed ? width / kSize : width);
    if (teams.pieces > 1) {
      teams.partials = scratch.Reserve<T>(context.device(), job.segments * teams.pieces * width);
    }
    Launch(context.device(),
           ShapeForItems(job.segments * teams.pieces * teams.tiles, teams.lanes()),
           packed ? ReduceKernel<Rows, kKind, kSize> : ReduceKernel<Rows, kKind, 1>, job, teams);
    if (teams.pieces > 1) {
      ForEachIndex(context, job.segments * width, 0,
                   CombinePieces<T, kKind>{job, scratch.data<T>(), teams.pieces});
    }
  });
}

}  // namespace doppio::segment
