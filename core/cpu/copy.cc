#include "doppio/core/cpu/copy.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "doppio/utils/host_device.h"
#include "doppio/utils/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "doppio/core/cpu/copy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileBytes = 16 << 10;

using TileKernel = void (*)(const CopyTile&);

// A kernel, and the tile that suits it. The tile's third size follows from these two.
struct Tiling {
  TileKernel kernel;
  int64_t a;
  int64_t b;
};

// A tile that takes up to `run` of `a`, or more if `b` is too short to fill it.
Tiling Balanced(TileKernel kernel, int64_t unit, int64_t run, CopyDim a, CopyDim b) {
  const int64_t units = kTileBytes / unit;
  const int64_t rows = std::min(b.size, CeilDiv(units, std::min(a.size, run)));
  return {kernel, std::max(run, units / rows), rows};
}

// Whether neighbouring rows at this pitch fall in few sets of the cache.
bool IsCrowded(int64_t pitch) { return pitch % 512 == 0 || (pitch + 16) % 4096 <= 32; }

template <class T>
Tiling TilingForLanes(CopyDim a, CopyDim b, int64_t total) {
  constexpr int64_t kUnit = sizeof(T);
  constexpr int64_t kColumns = 256;
  constexpr int64_t kSmallCopy = 192 << 10;
  using Wide = hn::CappedTag<T, 2 * kSquare / kUnit>;
  using Narrow = hn::Full128<T>;
  const bool wide = a.size >= hn::MaxLanes(Wide());
  if (a.from == 0) {
    return Balanced(wide ? FillTile<Wide> : FillTile<Narrow>, kUnit, kTileBytes / kUnit, a, b);
  }
  if (b.size * kUnit >= kCacheLine && a.size >= kStagedRun / 4) {
    if (ShouldStream(total) && a.size >= StreamedRun(kUnit)) {
      return {TransposeTileStreamed<Wide>, StreamedRun(kUnit), kColumns};
    }
    if (IsCrowded(a.from) || IsCrowded(b.to)) {
      // While all is in the second-level cache, it is enough to read few rows at a time.
      if (kUnit >= 4 && total <= kSmallCopy) return {TransposeTile<Wide>, 16, kColumns};
      return {TransposeTileStaged<Wide>, kStagedRun, kColumns};
    }
  }
  // Shorter runs would not start the prefetcher, and threads would share more lines at their ends.
  constexpr int64_t kRun = 128;
  return {wide ? TransposeTile<Wide> : TransposeTile<Narrow>, kRun * CeilDiv(kColumns / 4, b.size),
          kColumns};
}

// Narrower instruction sets cannot shuffle bytes, or gain little by it.
#if HWY_MAX_BYTES < 32 || HWY_HAVE_SCALABLE

TileKernel ShuffleKernel(int64_t, CopyDim, CopyDim, CopyDim) { return nullptr; }

#else

// For transposes with a side shorter than a square's, such as the three channels of an image. A
// tile is cut into equal blocks. On each side a block is a few windows of kSquare bytes, and each
// window that is written picks its bytes from those that were read.
struct ShuffleBlock {
  // A block spans the short sides, and enough of the next dimension to fill its windows.
  static ShuffleBlock Of(int64_t unit, int64_t a, int64_t b) {
    const int64_t side = kSquare / unit;
    if (a >= side) return {unit, {side, b, 1}, 0};
    if (b >= side) return {unit, {a, side, 1}, 1};
    return {unit, {a, b, CeilDiv(side, a * b)}, 2};
  }

  int64_t bytes() const { return unit * sizes[0] * sizes[1] * sizes[2]; }
  int64_t windows() const { return CeilDiv(bytes(), kSquare); }
  // Where a window starts among the block's bytes. The last may overlap the one before it.
  int64_t Start(int64_t window) const { return std::min(window * kSquare, bytes() - kSquare); }

  // picks[j][i] takes from window i what window j needs of it, and has the top bit set elsewhere.
  template <int kWindows>
  void FindPicks(uint8_t (&picks)[kWindows][kWindows][kSquare]) const {
    const auto [a, b, c] = sizes;
    uint8_t sources[kWindows * kSquare] = {};
    uint8_t* next = sources;
    for (int64_t k = 0; k < c; ++k) {
      for (int64_t j = 0; j < b; ++j) {
        for (int64_t i = 0; i < a; ++i) {
          for (int64_t byte = 0; byte < unit; ++byte) *next++ = ((k * a + i) * b + j) * unit + byte;
        }
      }
    }
    const hn::Full128<uint8_t> d;
    for (int j = 0; j < kWindows; ++j) {
      for (int i = 0; i < kWindows; ++i) {
        // Only an offset within the window stays below 0x80.
        const auto offsets = hn::LoadU(d, sources + Start(j)) - hn::Set(d, Start(i));
        hn::StoreU(hn::SaturatedAdd(offsets, hn::Set(d, 0x70)) & hn::Set(d, 0x8f), d, picks[j][i]);
      }
    }
  }

  int64_t unit;
  std::array<int64_t, 3> sizes;
  int along;  // the dimension in which blocks follow each other
};

template <int kWindows>
void ShuffleTile(const CopyTile& tile) {
  const auto [a, b, c] = tile.dims;
  const ShuffleBlock block = ShuffleBlock::Of(tile.unit, a.size, b.size);
  alignas(kSquare) uint8_t picks[kWindows][kWindows][kSquare];
  block.FindPicks(picks);
  int64_t reads[kWindows], writes[kWindows];
  for (int i = 0; i < kWindows; ++i) {
    reads[i] = block.along == 1 ? i * a.from : block.Start(i);
    writes[i] = block.along == 0 ? i * b.to : block.Start(i);
  }

  // The two halves of a vector take two blocks. One that would pass the edge moves back.
  const hn::Full128<uint8_t> half;
  const hn::FixedTag<uint8_t, 2 * kSquare> d;
  const CopyDim inner = tile.dims[block.along], outer = block.along == 2 ? CopyDim{} : c;
  const int64_t step = block.sizes[block.along], last = inner.size - step;
  const int64_t unit = tile.unit, row_pitch = block.along == 0 ? b.to : a.from;
  for (int64_t k = 0; k < outer.size; ++k) {
    // Short rows that are walked side by side hide from the hardware that the next ones follow.
    const uintptr_t next_rows = block.along == 0
                                    ? std::bit_cast<uintptr_t>(tile.to) + (k + 1) * outer.to
                                    : std::bit_cast<uintptr_t>(tile.from) + (k + 1) * outer.from;
    const auto* from = reinterpret_cast<const uint8_t*>(tile.from + k * outer.from);
    auto* to = reinterpret_cast<uint8_t*>(tile.to + k * outer.to);
    for (int64_t next = 0; next < inner.size; next += 2 * step) {
      const int64_t lower = std::min(next, last), upper = std::min(next + step, last);
      hn::Vec<decltype(d)> windows[kWindows];
      HWY_UNROLL(16)
      for (int i = 0; i < kWindows; ++i) {
        windows[i] = hn::Combine(d, hn::LoadU(half, from + upper * inner.from + reads[i]),
                                 hn::LoadU(half, from + lower * inner.from + reads[i]));
      }
      const auto write = [&](int j) HWY_ATTR {
        auto picked = hn::Zero(d);
        HWY_UNROLL(16)
        for (int i = 0; i < kWindows; ++i) {
          picked |= hn::TableLookupBytesOr0(windows[i], hn::LoadDup128(d, picks[j][i]));
        }
        hn::StoreU(hn::LowerHalf(half, picked), half, to + lower * inner.to + writes[j]);
        hn::StoreU(hn::UpperHalf(half, picked), half, to + upper * inner.to + writes[j]);
        __builtin_prefetch(std::bit_cast<const void*>(next_rows + lower * unit + j * row_pitch));
      };
      if constexpr (kWindows <= 4) {
        HWY_UNROLL(4)
        for (int j = 0; j < kWindows; ++j) write(j);
      } else {
        for (int j = 0; j < kWindows; ++j) write(j);
      }
    }
  }
}

// The kernel for a transpose of `a` and `b` whose short sides lie densely, or else null.
TileKernel ShuffleKernel(int64_t unit, CopyDim a, CopyDim b, CopyDim c) {
  if (a.to != unit || b.from != unit || unit >= kSquare || kSquare % unit != 0) return nullptr;
  const ShuffleBlock block = ShuffleBlock::Of(unit, a.size, b.size);
  const int64_t matrix = a.size * b.size * unit;
  const bool dense = (block.along == 1 || a.from == b.size * unit) &&
                     (block.along == 0 || b.to == a.size * unit) &&
                     (block.along < 2 || (c.from == matrix && c.to == matrix));
  if (!dense || c.size < block.sizes[2] || block.windows() >= kSquare) return nullptr;
  return []<int... kLess>(int64_t windows, std::integer_sequence<int, kLess...>) {
    static constexpr TileKernel kKernels[] = {&ShuffleTile<kLess + 1>...};
    return kKernels[windows - 1];
  }(block.windows(), std::make_integer_sequence<int, kSquare - 1>());
}

#endif

Tiling ChooseTiling(int64_t unit, CopyDim a, CopyDim b, CopyDim c, int64_t total) {
  const bool fills = a.from == 0;
  const bool transposes = b.from == unit && b.size * unit >= kSquare;
  if (a.to == unit && a.size * unit >= kSquare && (fills || transposes)) {
    if (unit == 1) return TilingForLanes<uint8_t>(a, b, total);
    if (unit == 2) return TilingForLanes<uint16_t>(a, b, total);
    if (unit == 4) return TilingForLanes<uint32_t>(a, b, total);
    if (unit == 8) return TilingForLanes<uint64_t>(a, b, total);
  }
  if (const auto shuffle = ShuffleKernel(unit, a, b, c)) {
    const int64_t units = kTileBytes / unit;
    if (a.size * unit < kSquare) return {shuffle, a.size, units / a.size};
    return {shuffle, units / b.size, b.size};
  }
  constexpr int64_t kCrossingRun = 32;
  return Balanced(MoveTile, unit, b.from < a.from ? kCrossingRun : kTileBytes / unit, a, b);
}

// Counts through a grid of tiles, the first dimension fastest.
class Odometer {
 public:
  Odometer(const CopyDims& grid, int64_t position) : grid_(grid) {
    for (int d = 0; position > 0; position /= grid[d++].size) {
      index_[d] = position % grid[d].size;
      to_ += index_[d] * grid[d].to;
      from_ += index_[d] * grid[d].from;
    }
  }

  // Goes back to the start after the last.
  void Advance() {
    for (int d = 0; d < grid_.size(); ++d) {
      const int64_t step = is_last(d) ? -index_[d] : 1;
      index_[d] += step;
      to_ += step * grid_[d].to;
      from_ += step * grid_[d].from;
      if (step == 1) return;
    }
  }

  bool is_first(int d) const { return index_[d] == 0; }
  bool is_last(int d) const { return index_[d] == grid_[d].size - 1; }
  int64_t to() const { return to_; }
  int64_t from() const { return from_; }

 private:
  const CopyDims& grid_;
  int64_t index_[kMaxCopyDims] = {};
  int64_t to_ = 0;
  int64_t from_ = 0;
};

int64_t Count(const CopyDims& dims) {
  int64_t count = 1;
  for (const CopyDim& dim : dims) count *= dim.size;
  return count;
}

void CopyRuns(char* to, const char* from, int64_t bytes, CopyDim runs, bool stream) {
  if (stream && bytes >= LongMover::kCallFrom) {
    StreamRuns(to, from, bytes, runs);
  } else {
    MoveRuns(to, from, bytes, runs);
  }
}

void ZeroRun(char* to, int64_t bytes) {
  using Tag = hn::ScalableTag<uint8_t>;
  if (bytes < hn::MaxLanes(Tag())) {
    std::fill_n(to, bytes, 0);
    return;
  }
  const char zero = 0;
  FillTile<Tag>({to, &zero, 1, {{{bytes, 1, 0}, {}, {}}}, true, true, nullptr});
}

// Runs that need no tiling. Threads share the bytes, so even a single run is split.
void CopyLongRuns(char* to, const char* from, int64_t unit, const CopyDims& dims) {
  const int64_t total = unit * Count(dims);
  ParallelFor(total, GrainForBytes(1), [&](int64_t begin, int64_t end) HWY_ATTR {
    Odometer run(dims, begin / unit);
    for (int64_t skip = begin % unit; begin < end; skip = 0, run.Advance()) {
      const int64_t bytes = std::min(unit - skip, end - begin);
      CopyRuns(to + run.to() + skip, from + run.from() + skip, bytes, {}, ShouldStream(total));
      begin += bytes;
    }
  });
}

void CopyTiles(char* to, const char* from, int64_t unit, CopyDims dims) {
  if (dims.size() < 3) dims.resize(3);
  // A tile holds the fastest dimension of each side, so that it uses whole lines of both.
  for (int d = 2; d < dims.size() && dims[0].from > 0; ++d) {
    const int64_t fastest = dims[1].from > 0 ? std::min(dims[0].from, dims[1].from) : dims[0].from;
    if (dims[d].from > 0 && dims[d].from < fastest) std::swap(dims[1], dims[d]);
  }
  const Tiling tiling = ChooseTiling(unit, dims[0], dims[1], dims[2], unit * Count(dims));
  const int64_t plane = unit * std::min(tiling.a, dims[0].size) * std::min(tiling.b, dims[1].size);
  const int64_t sizes[] = {tiling.a, tiling.b, CeilDiv(kTileBytes, plane)};
  // The last tile of a dimension takes the remainder too, so that none is too small for its kernel.
  CopyDims grid = dims;
  for (int d = 0; d < 3; ++d) {
    grid[d] = {std::max<int64_t>(dims[d].size / sizes[d], 1), dims[d].to * sizes[d],
               dims[d].from * sizes[d]};
  }
  ParallelFor(Count(grid), GrainForBytes(2 * plane * sizes[2]), [&](int64_t begin, int64_t end) {
    Odometer at(grid, begin);
    for (int64_t i = begin; i < end; ++i) {
      CopyTile tile = {to + at.to(),   from + at.from(), unit,   {dims[0], dims[1], dims[2]},
                       at.is_first(0), at.is_last(0),    nullptr};
      for (int d = 0; d < 3; ++d) {
        tile.dims[d].size = at.is_last(d) ? dims[d].size - (grid[d].size - 1) * sizes[d] : sizes[d];
      }
      at.Advance();
      tile.next_from = from + at.from();
      tiling.kernel(tile);
    }
  });
}

void CopyStrided(char* to, const char* from, int64_t unit, CopyDims& dims) {
  while (!dims.empty() && (dims[0].size == 1 || (dims[0].to == unit && dims[0].from == unit))) {
    unit *= dims[0].size;
    dims.erase(0);
  }
  if (dims.empty() || unit >= LongMover::kCallFrom) {
    CopyLongRuns(to, from, unit, dims);
  } else {
    CopyTiles(to, from, unit, dims);
  }
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(CopyRuns);
HWY_EXPORT(CopyStrided);
HWY_EXPORT(ZeroRun);

void CopyRows(char* to, const char* from, int64_t bytes, CopyDim rows, bool stream) {
  if (bytes > 0) HWY_DYNAMIC_DISPATCH(CopyRuns)(to, from, bytes, rows, stream);
}

void ZeroInCache(char* to, int64_t bytes) { HWY_DYNAMIC_DISPATCH(ZeroRun)(to, bytes); }

void CopyStridedOnCpu(char* to, const char* from, int64_t element_size, CopyDims dims) {
  HWY_DYNAMIC_DISPATCH(CopyStrided)(to, from, element_size, dims);
}

}  // namespace doppio
#endif
