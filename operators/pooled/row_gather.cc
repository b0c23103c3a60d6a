// The CPU kernel of PermutePooledEmbs.
//
// Features are often a few floats wide, so a memcpy for each would spend its time choosing how to
// copy. Instead a row is a list of moves of kMove bytes each, with no branch: a move writes past
// its feature's end, and the next one overwrites the excess.

#include <algorithm>
#include <cstring>

#include "doppio/core/cpu/copy.h"
#include "doppio/operators/pooled/permute.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/pooled/row_gather.cc"
#include <hwy/foreach_target.h>  // must come before highway.h

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#ifndef DOPPIO_ROW_GATHER_ONCE_
#define DOPPIO_ROW_GATHER_ONCE_
namespace doppio {
namespace {

constexpr int64_t kMove = 32;
constexpr int64_t kLine = 64;

// A move is its offset in the input row, and in the low byte how far it advances the output.
struct Rows {
  const uint8_t* in;
  uint8_t* out;
  int64_t count;
  int64_t in_bytes;
  std::span<const uint64_t> moves;
};

}  // namespace
}  // namespace doppio
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<uint8_t, kMove> kBytes;

HWY_INLINE void Move(uint64_t move, const uint8_t* row, uint8_t*& to) {
  for (size_t i = 0; i < kMove; i += hn::Lanes(kBytes)) {
    hn::StoreU(hn::LoadU(kBytes, row + (move >> 8) + i), kBytes, to + i);
  }
  to += move & 0xff;
}

// A row is read out of order, which no hardware prefetcher follows. So the moves of one row fetch
// the next, from `ahead` to `ahead_end`, in order.
HWY_INLINE void MoveAll(const uint64_t* move, const uint64_t* end, const uint8_t* row, uint8_t*& to,
                        const uint8_t*& ahead, const uint8_t* ahead_end) {
  for (; end - move >= 4; move += 4) {
    if (ahead < ahead_end) {
      hwy::Prefetch(ahead);
      hwy::Prefetch(ahead + kLine);
      ahead += 2 * kLine;
    }
    for (int i = 0; i < 4; ++i) Move(move[i], row, to);
  }
  for (; move < end; ++move) Move(*move, row, to);
}

// Reads and writes up to kMove bytes past the rows.
void GatherRows(const Rows& rows) {
  const auto [in, out, count, in_bytes, moves] = rows;
  uint8_t* to = out;
  const uint8_t* ahead = in + in_bytes;
  for (int64_t r = 0; r < count; ++r) {
    const uint8_t* row = in + r * in_bytes;
    MoveAll(moves.data(), moves.data() + moves.size(), row, to, ahead,
            in + std::min(r + 2, count) * in_bytes);
  }
}

// The same for an output that no cache will hold: it is put together in a small buffer and streamed
// out, which saves reading the lines that are about to be overwritten.
void StreamRows(const Rows& rows) {
  constexpr int64_t kBlock = 32;
  const auto [in, out, count, in_bytes, moves] = rows;
  alignas(kLine) uint8_t buffer[kBlock * kMove + 2 * kLine];
  // The buffer mirrors the output from the start of a line, of which `skip` bytes are not ours.
  int64_t skip = reinterpret_cast<uintptr_t>(out) % kLine;
  uint8_t* next = out;
  uint8_t* to = buffer + skip;
  const uint8_t* ahead = in + in_bytes;
  for (int64_t r = 0; r < count; ++r) {
    const uint8_t* row = in + r * in_bytes;
    for (int64_t first = 0; first < std::ssize(moves); first += kBlock) {
      MoveAll(moves.data() + first, moves.data() + std::min(first + kBlock, std::ssize(moves)), row,
              to, ahead, in + std::min(r + 2, count) * in_bytes);
      const uint8_t* from = buffer;
      if (skip > 0 && to - buffer >= kLine) {
        next = std::copy(from + std::exchange(skip, 0), from + kLine, next);
        from += kLine;
      }
      for (; to - from >= kLine; from += kLine, next += kLine) {
        for (size_t i = 0; i < kLine; i += hn::Lanes(kBytes)) {
          hn::Stream(hn::Load(kBytes, from + i), kBytes, next + i);
        }
      }
      for (size_t i = 0; i < kLine; i += hn::Lanes(kBytes)) {
        hn::Store(hn::Load(kBytes, from + i), kBytes, buffer + i);
      }
      to -= from - buffer;
    }
  }
  std::copy(buffer + skip, to, next);
  hwy::FlushStream();
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(GatherRows);
HWY_EXPORT(StreamRows);

namespace {

// With several sources, each stretch moves its part of a few rows that stay in the cache.
void GatherTiles(const std::vector<Stretch>& stretches, GatherSources sources, Tensor& out) {
  const int64_t rows = out.size(0), out_bytes = out.nbytes() / rows, element = out.element_size();
  const int64_t tile = std::max<int64_t>((8 << 10) / out_bytes, 16);
  auto* to = static_cast<char*>(out.raw_mutable_data());
  ParallelFor(
      CeilDiv(rows, tile), GrainForBytes(tile * out_bytes), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin * tile; row < end * tile; row += tile) {
          for (const Stretch& stretch : stretches) {
            const Tensor& source = *sources[stretch.part];
            const int64_t pitch = source.size(1) * element;
            CopyRows(to + row * out_bytes + stretch.to,
                     static_cast<const char*>(source.raw_data()) + row * pitch + stretch.from,
                     stretch.size, {std::min(tile, rows - row), out_bytes, pitch},
                     ShouldStream(rows * out_bytes));
          }
        }
      });
}

}  // namespace

void RowGather<CPUContext>::Plan(const std::vector<Stretch>& stretches, CPUContext&) {
  moves_.clear();
  for (const auto [part, from, size, to] : stretches) {
    for (int64_t done = 0; done < size; done += kMove) {
      moves_.push_back((from + done) << 8 | std::min(kMove, size - done));
    }
  }
}

void RowGather<CPUContext>::Run(const std::vector<Stretch>& stretches, GatherSources sources,
                                Tensor& out, CPUContext&) {
  if (sources.size() > 1) return GatherTiles(stretches, sources, out);
  const Tensor& in = *sources[0];
  const int64_t rows = in.size(0), in_bytes = in.nbytes() / rows, out_bytes = out.nbytes() / rows;
  const auto* from = static_cast<const uint8_t*>(in.raw_data());
  auto* to = static_cast<uint8_t*>(out.raw_mutable_data());
  const auto gather = out.nbytes() >= (12 << 20) ? HWY_DYNAMIC_POINTER(StreamRows)
                                                 : HWY_DYNAMIC_POINTER(GatherRows);
  // The last rows of a range are copied exactly: what follows them is another thread's, or no
  // one's.
  const int64_t exact_rows = CeilDiv(kMove, std::min(in_bytes, out_bytes));
  ParallelFor(rows, GrainForBytes(in_bytes + out_bytes), [&](int64_t begin, int64_t end) {
    const int64_t split = std::max(begin, end - exact_rows);
    gather({from + begin * in_bytes, to + begin * out_bytes, split - begin, in_bytes, moves_});
    uint8_t* at = to + split * out_bytes;
    for (int64_t row = split; row < end; ++row) {
      for (const Stretch& stretch : stretches)
        at = std::copy_n(from + row * in_bytes + stretch.from, stretch.size, at);
    }
  });
}

}  // namespace doppio
#endif
