#pragma once

#include <array>
#include <bit>

#include "doppio/operators/segment/segment_reduce.h"

// The vector loops of the CPU's segment reduction; segment_reduce.cc drives them.
namespace doppio::segment {

// A panel is as many columns as fit the registers: 1 to kMaxVectors vectors, of which the last
// overlaps the one before unless the width divides evenly. So no width needs a masked load.
inline constexpr int kMaxVectors = 12;

// Prefetches the rows that a list of ids names, which need not be in range: a prefetch never
// faults.
//
// A processor may drop a prefetch that has to wait for its page or for a line buffer, and the load
// that then misses stalls all that follows. So a row is asked for three times: its first line,
// later its last, and then all of it.
struct RowFetcher {
  // How many rows ahead.
  static constexpr int kFirst = 32, kLast = 24, kWhole = 12;

  [[gnu::always_inline]] void Fetch(uint64_t id, int64_t byte) const {
    __builtin_prefetch(
        std::bit_cast<const void*>(std::bit_cast<uintptr_t>(data) + id * row_bytes + byte));
  }

  // For a loop that is at `id`, and reads at least kBytes of each row.
  template <int kBytes>
  [[gnu::always_inline]] void FetchAhead(const int64_t* id) const {
    Fetch(id[kFirst], 0);
    Fetch(id[kLast], last_byte);
#pragma GCC unroll 16
    for (int byte = 0; byte < kBytes; byte += 64) Fetch(id[kWhole], byte);
  }

  const uint8_t* data;
  int64_t row_bytes;
  int64_t last_byte;
};

// One panel of a window of positions.
struct Panel {
  // rows[i] is the unchecked id at position begin + i. With `prefetch`, it goes on for
  // RowFetcher::kFirst positions past `end`.
  const int64_t* rows;
  int64_t begin;
  int64_t end;
  bool prefetch;
  int64_t column;
  int64_t width;
  // The panel's first element in the output is out[segment * out_pitch + out_column].
  int64_t out_column;
  int64_t out_pitch;
};

// Reduces segments from `first`, which starts the window, and returns where it stopped: at `last`,
// or at a segment that leaves the window or is longer than kMaxRun. It gives up with kBadId at an
// id out of range.
inline constexpr int64_t kBadId = -1;
using PanelKernel = int64_t (*)(const SegmentReduction& job, const Panel& panel, int64_t first,
                                int64_t last);

// The kernels for one row format, reducer and instruction set.
struct PanelKernels {
  struct ForVectorSize {
    int lanes;
    int max_vectors;
    // By the number of vectors. Some are null, but not the one for a single vector.
    std::array<PanelKernel, kMaxVectors + 1> kernels;
    // For a job without offsets. It has no sums to keep, and so takes whole rows as its panel.
    PanelKernel gather;
  };

  // Copies the ids of `count` positions.
  void (*widen_ids)(IntArray ids, int64_t begin, int64_t count, int64_t* to);
  // From the widest vectors to those that fit any row.
  ForVectorSize sizes[3];
};

const PanelKernels& ChoosePanelKernels(const SegmentReduction& job);

}  // namespace doppio::segment
