#pragma once

#include <algorithm>

#include "doppio/operators/segment/lanes.cuh"
#include "doppio/operators/segment/segment_reduce.h"

// On a GPU, a team of lanes takes one tile of columns of one segment: its lanes lie side by side
// along the row, and in several rows at once where the rows are narrow.
namespace doppio::segment {

// What long runs of T are added up in.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, float>, double, T>;

// The values that a lane reads at once: 16 bytes of a plain row, or 4 of a quantized one, whose
// trailer leaves no more alignment than that.
template <class Rows>
inline constexpr int kPacketBytes = Rows::kQuantized ? 4 : 16;
template <class Rows>
inline constexpr int kPacketSize = kPacketBytes<Rows> * 8 / Rows::kBits;

template <class Rows>
bool IsPacked(const Table& table) {
  return HasPackets(table, kPacketBytes<Rows>) && table.width % kPacketSize<Rows> == 0;
}

// The accessor: kSize values of one row, times its weight. Fetch only starts the loads, so that
// several rows are in flight before the first is used.
template <class Rows, int kSize>
struct RowPacket {
  using T = typename Rows::Value;

  __device__ void Fetch(const Table& table, int64_t row, int64_t column) {
    values =
        *reinterpret_cast<const decltype(values)*>(table.Row<typename Rows::Element>(row) + column);
  }
  __device__ T Get(int i, T weight) const {
    return scalar::Mul(static_cast<T>(values.at[i]), weight);
  }

  Packet<typename Rows::Element, kSize> values;
};

template <int kBits, int kSize>
struct RowPacket<QuantizedRows<kBits>, kSize> {
  using Rows = QuantizedRows<kBits>;

  __device__ void Fetch(const Table& table, int64_t row, int64_t column) {
    const uint8_t* bytes = table.Row<uint8_t>(row);
    const uint8_t* end = bytes + table.row_bytes - Rows::kTrailerBytes;
    if constexpr (kSize == 1) {
      codes = bytes[column * kBits / 8] >> column * kBits % 8;
      trailer = Rows::ReadTrailer(end);
    } else {
      codes = *reinterpret_cast<const uint32_t*>(bytes + column * kBits / 8);
      trailer = *reinterpret_cast<const typename Rows::Trailer*>(end);
    }
  }
  __device__ float Get(int i, float weight) const {
    return (codes >> i * kBits & Rows::kMaxCode) * (trailer.scale * weight) + trailer.bias * weight;
  }

  uint32_t codes;
  typename Rows::Trailer trailer;
};

struct Teams {
  DOPPIO_HD int lanes() const { return column_lanes * row_lanes; }

  int column_lanes;
  int row_lanes;
  int64_t tiles;   // across a row
  int64_t pieces;  // that each segment is cut into
  void* partials;  // [segments, pieces, width], if there are several pieces
};

// Combines the positions begin, begin + step, ... before `end` into `totals`.
template <class Rows, class Policy, int kSize, class T>
__device__ void ReduceRun(const SegmentReduction& job, int64_t begin, int64_t end, int step,
                          int64_t column, T (&totals)[kSize]) {
  constexpr int kInFlight = 4;
  bool all_in_range = true;
  for (int64_t first = begin; first < end; first += kInFlight * step) {
    RowPacket<Rows, kSize> packets[kInFlight] = {};
    T weights[kInFlight] = {};
    bool fetched[kInFlight] = {};
#pragma unroll
    for (int r = 0; r < kInFlight; ++r) {
      const int64_t position = first + r * step;
      if (position >= end) continue;
      const int64_t row = job.ids[position];
      fetched[r] = InRange(row, job.table.rows);
      all_in_range &= fetched[r];
      if (fetched[r]) {
        packets[r].Fetch(job.table, row, column);
        weights[r] = job.weights ? static_cast<const T*>(job.weights)[position] : T{1};
      }
    }
#pragma unroll
    for (int r = 0; r < kInFlight; ++r) {
      if (fetched[r]) {
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
          totals[i] = Policy::Combine(totals[i], Policy::Map(packets[r].Get(i, weights[r])));
        }
      }
    }
  }
  if (all_in_range || column > 0) return;
  for (int64_t position = begin; position < end; position += step) CheckId{job}(position);
}

// Gives each lane of a team the total of its columns over the positions [begin, end). The whole
// warp must call it.
template <class Rows, Reduction kKind, int kSize, class T>
__device__ void ReduceOnTeam(const SegmentReduction& job, const Teams& teams, int row_lane,
                             int64_t begin, int64_t end, int64_t column, T (&values)[kSize]) {
  using Policy = scalar::Reducer<kKind>;
  Wide<T> sums[kSize];
#pragma unroll
  for (int i = 0; i < kSize; ++i) sums[i] = Policy::template kIdentity<Wide<T>>;
  const int64_t run = kMaxRun * teams.row_lanes;
  for (int64_t p = begin + row_lane; p < end; p += run) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = Policy::template kIdentity<T>;
    ReduceRun<Rows, Policy>(job, p, p + run < end ? p + run : end, teams.row_lanes, column, values);
#pragma unroll
    for (int i = 0; i < kSize; ++i) sums[i] = Policy::Combine(sums[i], Wide<T>{values[i]});
  }
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    values[i] = static_cast<T>(sums[i]);
    for (int distance = teams.column_lanes; distance < teams.lanes(); distance *= 2) {
      values[i] = Policy::Combine(values[i], __shfl_xor_sync(kFullWarp, values[i], distance));
    }
  }
}

// Columns that are joined to others may start anywhere.
template <class Out, int kSize, class T>
__device__ void StorePacket(const T (&values)[kSize], void* out, int64_t at) {
  Out* to = static_cast<Out*>(out) + at;
  Packet<Out, kSize> packet;
#pragma unroll
  for (int i = 0; i < kSize; ++i) packet.at[i] = static_cast<Out>(values[i]);
  if (reinterpret_cast<uintptr_t>(to) % alignof(Packet<Out, kSize>) == 0) {
    *reinterpret_cast<Packet<Out, kSize>*>(to) = packet;
  } else if constexpr (kSize > 1) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) to[i] = packet.at[i];
  }
}

// The lengths are on the device, so the plan follows their mean.
inline Teams PlanTeams(const SegmentReduction& job, int64_t packets) {
  constexpr int64_t kRowsForALane = 8;
  constexpr int64_t kRowsForAPiece = 512;
  constexpr int64_t kMaxPieces = 1024;
  constexpr int64_t kEnoughLanes = 1 << 18;
  const int64_t length = job.positions / job.segments;
  Teams teams = {};
  teams.column_lanes = LanesFor(packets);
  teams.row_lanes = LanesFor(length / kRowsForALane, kWarpSize / teams.column_lanes);
  teams.tiles = CeilDiv(packets, teams.column_lanes);
  const int64_t wanted = kEnoughLanes / (job.segments * teams.tiles * kWarpSize);
  teams.pieces = std::clamp<int64_t>(std::min(length / kRowsForAPiece, wanted), 1, kMaxPieces);
  return teams;
}

}  // namespace doppio::segment
