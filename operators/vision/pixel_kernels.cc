#include "doppio/operators/vision/pixel_kernels.h"

#include <algorithm>
#include <limits>

#include "doppio/core/cpu/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/vision/pixel_kernels.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/simd-inl.h"

// A row's last vector overlaps the one before it, and a row shorter than a vector takes vectors of
// one lane.
HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

using vision::Assembly;
using vision::Pooling;
using vision::Tiles;
using vision::Window;

template <class D>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const float* from) {
  const auto floats = hn::LoadU(hn::Rebind<float, D>(), from);
  if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
    return hn::PromoteTo(d, floats);
  } else {
    return floats;
  }
}

template <class D>
HWY_INLINE void StoreFloats(hn::Vec<D> values, D d, float* to) {
  if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
    const hn::Rebind<float, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, to);
  } else {
    hn::StoreU(values, d, to);
  }
}

// Pools the output pixels [begin, end), four vectors of channels at a time.
template <bool kIsMax, class D>
void PoolPixels(D d, const Window& window, bool counts_padding, const float* x, float* y,
                int64_t begin, int64_t end) {
  using V = hn::Vec<D>;
  const auto [deep, high, wide] = window.axes;
  const int64_t channels = window.channels, lanes = hn::Lanes(d);
  int64_t column = begin % wide.out, row = begin / wide.out % high.out;
  int64_t layer = begin / wide.out / high.out % deep.out, image = begin / window.out_pixels();
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    const int64_t front = deep.first(layer), back = deep.last(layer), top = high.first(row),
                  bottom = high.last(row), left = wide.first(column), right = wide.last(column);
    const int64_t count = (back - front) * (bottom - top) * (right - left);
    const V start = hn::Set(d, !kIsMax ? 0
                               : count ? -INFINITY
                                       : std::numeric_limits<float>::lowest());
    const V share = hn::Set(d, 1.0 / std::max<int64_t>(counts_padding ? window.taps() : count, 1));
    for (int64_t c = 0; c < channels; c += 4 * lanes) {
      const int64_t most = channels - lanes;
      const int64_t at0 = std::min(c, most), at1 = std::min(c + lanes, most),
                    at2 = std::min(c + 2 * lanes, most), at3 = std::min(c + 3 * lanes, most);
      V v0 = start, v1 = start, v2 = start, v3 = start;
      for (int64_t i = front; i < back; ++i) {
        for (int64_t j = top; j < bottom; ++j) {
          const float* line = x + ((image * deep.in + i) * high.in + j) * wide.in * channels;
          for (int64_t k = left * channels; k < right * channels; k += channels) {
            const V x0 = LoadFloats(d, line + k + at0), x1 = LoadFloats(d, line + k + at1),
                    x2 = LoadFloats(d, line + k + at2), x3 = LoadFloats(d, line + k + at3);
            v0 = kIsMax ? MaxOrNaN(v0, x0) : v0 + x0;
            v1 = kIsMax ? MaxOrNaN(v1, x1) : v1 + x1;
            v2 = kIsMax ? MaxOrNaN(v2, x2) : v2 + x2;
            v3 = kIsMax ? MaxOrNaN(v3, x3) : v3 + x3;
          }
        }
      }
      float* to = y + pixel * channels;
      StoreFloats(kIsMax ? v0 : v0 * share, d, to + at0);
      StoreFloats(kIsMax ? v1 : v1 * share, d, to + at1);
      StoreFloats(kIsMax ? v2 : v2 * share, d, to + at2);
      StoreFloats(kIsMax ? v3 : v3 * share, d, to + at3);
    }
    if (++column < wide.out) continue;
    column = 0;
    if (++row < high.out) continue;
    row = 0;
    if (++layer < deep.out) continue;
    layer = 0;
    ++image;
  }
}

void PoolRange(const Window& window, Pooling pooling, const float* x, float* y, int64_t begin,
               int64_t end) {
  constexpr int64_t kMostTapsInFloat = 256;
  const hn::ScalableTag<float> floats;
  const bool pads = pooling == Pooling::kAverageWithPadding;
  const bool narrow = window.channels < hn::Lanes(floats);
  if (pooling == Pooling::kMax) {
    narrow ? PoolPixels<true>(hn::CappedTag<float, 1>(), window, pads, x, y, begin, end)
           : PoolPixels<true>(floats, window, pads, x, y, begin, end);
  } else if (narrow) {
    PoolPixels<false>(hn::CappedTag<double, 1>(), window, pads, x, y, begin, end);
  } else if (window.taps() > kMostTapsInFloat) {
    PoolPixels<false>(hn::ScalableTag<double>(), window, pads, x, y, begin, end);
  } else {
    PoolPixels<false>(floats, window, pads, x, y, begin, end);
  }
}

template <class D>
class Activator {
 public:
  HWY_INLINE explicit Activator(const vision::Activation& activation)
      : activation_(activation), is_relu_(activation == vision::kRelu) {}

  HWY_INLINE hn::Vec<D> operator()(hn::Vec<D> v) const {
    const D d;
    if (is_relu_) return hn::IfThenZeroElse(v < hn::Zero(d), v);
    const auto low = hn::Set(d, activation_.low), high = hn::Set(d, activation_.high);
    v = hn::IfThenElse(v < hn::Zero(d), v * hn::Set(d, activation_.slope), v);
    return hn::IfThenElse(v < low, low, hn::IfThenElse(v > high, high, v));
  }

 private:
  vision::Activation activation_;
  bool is_relu_;
};

template <bool kComputes, class D>
HWY_INLINE void AssembleRun(D d, const Assembly& a, const Assembly::Run run, float* y,
                            int64_t begin, int64_t end) {
  const int64_t lanes = hn::Lanes(d), most = run.count - lanes, channels = a.channels;
  const float *base = a.base, *scale = a.scale, *shift = a.shift, *residual = a.residual;
  const Activator<D> activate(a.activation);
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    const float* from = base + run.from + pixel * run.pitch;
    const int64_t to = pixel * channels + run.to;
    for (int64_t c = 0; c < (hn::MaxLanes(d) > 1 || kComputes ? run.count : 1); c += lanes) {
      const int64_t at = hn::MaxLanes(d) > 1 ? std::min(c, most) : c;
      auto v = hn::LoadU(d, from + at);
      if constexpr (kComputes) {
        if (scale)
          v = hn::MulAdd(v, hn::LoadU(d, scale + run.to + at), hn::LoadU(d, shift + run.to + at));
        if (residual) v += hn::LoadU(d, residual + to + at);
        v = activate(v);
      }
      hn::StoreU(v, d, y + to + at);
    }
  }
}

void AssembleRange(const Assembly& a, float* y, int64_t begin, int64_t end) {
  constexpr int64_t kTileFloats = 2048;
  const hn::ScalableTag<float> d;
  const hn::CappedTag<float, 1> one;
  const bool computes = a.scale || a.residual || a.activation != vision::Activation{};
  const int64_t tile = std::max<int64_t>(kTileFloats / a.channels, 4);
  for (; begin < end; begin += tile) {
    const int64_t stop = std::min(begin + tile, end);
    for (Assembly::Run run : a.runs) {
      if (run.count >= hn::Lanes(d)) {
        computes ? AssembleRun<true>(d, a, run, y, begin, stop)
                 : AssembleRun<false>(d, a, run, y, begin, stop);
      } else if (computes) {
        AssembleRun<true>(one, a, run, y, begin, stop);
      } else {
        for (; run.count > 0; --run.count, ++run.from, ++run.to)
          AssembleRun<false>(one, a, run, y, begin, stop);
      }
    }
  }
}

using TileTag = hn::CappedTag<float, vision::kFewestTileChannels>;

void ImageToTileRange(const Tiles& tiles, const float* x, const float* zeros, float* points,
                      int64_t begin, int64_t end) {
  const TileTag d;
  const vision::Axis high = tiles.window.axes[1], wide = tiles.window.axes[2];
  const int64_t channels = tiles.window.channels, lanes = hn::Lanes(d),
                across = CeilDiv(wide.out, 2);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t top = (tiles.first + tile) / across * 2 - high.before;
    const int64_t left = (tiles.first + tile) % across * 2 - wide.before;
    const float* pixels[4][4];
    for (int64_t i = top; i < top + 4; ++i) {
      for (int64_t j = left; j < left + 4; ++j) {
        const bool inside = i >= 0 && i < high.in && j >= 0 && j < wide.in;
        pixels[i - top][j - left] = inside ? x + (i * wide.in + j) * channels : zeros;
      }
    }
    // Row i of the points is row a of the pixels, plus or minus row b.
    const auto row = [&](int64_t i, int a, int b, bool adds) HWY_ATTR {
      float* to = points + (tile * 4 + i) * 4 * channels;
      const float *a0 = pixels[a][0], *a1 = pixels[a][1], *a2 = pixels[a][2], *a3 = pixels[a][3];
      const float *b0 = pixels[b][0], *b1 = pixels[b][1], *b2 = pixels[b][2], *b3 = pixels[b][3];
      for (int64_t c = 0; c < channels; c += lanes) {
        const int64_t at = std::min(c, channels - lanes);
        const auto join = [&](const float* first, const float* second) HWY_ATTR {
          const auto u = hn::LoadU(d, first + at), v = hn::LoadU(d, second + at);
          return adds ? u + v : u - v;
        };
        const auto v0 = join(a0, b0), v1 = join(a1, b1), v2 = join(a2, b2), v3 = join(a3, b3);
        hn::StoreU(v0 - v2, d, to + at);
        hn::StoreU(v1 + v2, d, to + channels + at);
        hn::StoreU(v2 - v1, d, to + 2 * channels + at);
        hn::StoreU(v1 - v3, d, to + 3 * channels + at);
      }
    };
    row(0, 0, 2, false);
    row(1, 1, 2, true);
    row(2, 2, 1, false);
    row(3, 1, 3, false);
  }
}

void TileRangeToImage(const Tiles& tiles, const float* points, const vision::ConvEpilogue& epilogue,
                      float* y, int64_t begin, int64_t end) {
  using V = hn::Vec<TileTag>;
  const TileTag d;
  const Activator<TileTag> activate(epilogue.activation);
  const float *biases = epilogue.bias, *residual = epilogue.residual;
  const int64_t height = tiles.window.axes[1].out, width = tiles.window.axes[2].out;
  const int64_t channels = tiles.window.filters, lanes = hn::Lanes(d), across = CeilDiv(width, 2);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t top = (tiles.first + tile) / across * 2, left = (tiles.first + tile) % across * 2;
    for (int64_t i = 0; i < 2 && top + i < height; ++i) {
      // Row 0 of the pixels adds the points' rows 0 to 2, and row 1 takes rows 2 and 3 from row 1.
      const float* from = points + (tile * 4 + i) * 4 * channels;
      const V sign = hn::Set(d, i == 0 ? 1 : -1);
      const int64_t pixel = ((top + i) * width + left) * channels;
      for (int64_t c = 0; c < channels; c += lanes) {
        const int64_t at = std::min(c, channels - lanes);
        const auto column = [&](int64_t j) HWY_ATTR {
          const float* first = from + j * channels + at;
          const V rest = hn::LoadU(d, first + 4 * channels) + hn::LoadU(d, first + 8 * channels);
          return hn::MulAdd(rest, sign, hn::LoadU(d, first));
        };
        const auto store = [&](V sum, int64_t to) HWY_ATTR {
          sum += hn::LoadU(d, biases + at);
          hn::StoreU(activate(residual ? sum + hn::LoadU(d, residual + to) : sum), d, y + to);
        };
        const V v1 = column(1), v2 = column(2);
        store(column(0) + (v1 + v2), pixel + at);
        if (left + 1 < width) store(v1 - (v2 + column(3)), pixel + channels + at);
      }
    }
  }
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {
namespace {

HWY_EXPORT(PoolRange);
HWY_EXPORT(AssembleRange);
HWY_EXPORT(ImageToTileRange);
HWY_EXPORT(TileRangeToImage);

}  // namespace

void vision::Pool(const Window& window, Pooling pooling, const float* x, float* y) {
  const int64_t taps = std::min(window.taps(), window.in_pixels());
  ParallelFor(window.batch * window.out_pixels(),
              GrainForBytes((taps + 1) * window.channels * sizeof(float)),
              [&](int64_t begin, int64_t end) {
                HWY_DYNAMIC_DISPATCH(PoolRange)(window, pooling, x, y, begin, end);
              });
}

void vision::Assemble(const Assembly& assembly, float* y) {
  ParallelFor(assembly.pixels, GrainForBytes(2 * assembly.channels * sizeof(float)),
              [&](int64_t begin, int64_t end) {
                HWY_DYNAMIC_DISPATCH(AssembleRange)(assembly, y, begin, end);
              });
}

void vision::ImageToTiles(const Tiles& tiles, const float* x, const float* zeros, float* points) {
  ParallelFor(tiles.count, GrainForBytes(2 * kTilePoints * tiles.window.channels * sizeof(float)),
              [&](int64_t begin, int64_t end) {
                HWY_DYNAMIC_DISPATCH(ImageToTileRange)(tiles, x, zeros, points, begin, end);
              });
}

void vision::TilesToImage(const Tiles& tiles, const float* points, const ConvEpilogue& epilogue,
                          float* y) {
  ParallelFor(tiles.count, GrainForBytes(2 * kTilePoints * tiles.window.filters * sizeof(float)),
              [&](int64_t begin, int64_t end) {
                HWY_DYNAMIC_DISPATCH(TileRangeToImage)(tiles, points, epilogue, y, begin, end);
              });
}

void vision::Transpose(int64_t matrices, int64_t rows, int64_t columns, const float* from,
                       float* to) {
  constexpr int64_t kSize = sizeof(float);
  const int64_t bytes = rows * columns * kSize;
  if (matrices * bytes == 0) return;
  if (rows == 1 || columns == 1)
    return CopyBytes(to, Device::Cpu(), from, Device::Cpu(), {matrices * bytes});
  CopyDims dims = {{rows, kSize, columns * kSize}, {columns, rows * kSize, kSize}};
  if (matrices > 1) dims.push_back({matrices, bytes, bytes});
  CopyStridedOnCpu(reinterpret_cast<char*>(to), reinterpret_cast<const char*>(from), kSize, dims);
}

}  // namespace doppio
#endif
