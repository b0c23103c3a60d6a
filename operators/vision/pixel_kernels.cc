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
    const V start = hn::Set(d, !kIsMax ? 0 : count ? -INFINITY : std::numeric_limits<float>::lowest());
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

template <bool kComputes, class D>
HWY_INLINE void AssembleRun(D d, const Assembly& a, const Assembly::Run run, float* y,
                            int64_t begin, int64_t end) {
  const int64_t lanes = hn::Lanes(d), most = run.count - lanes, channels = a.channels;
  const float *base = a.base, *scale = a.scale, *shift = a.shift, *residual = a.residual;
  const auto slope = hn::Set(d, a.activation.slope), low = hn::Set(d, a.activation.low),
             high = hn::Set(d, a.activation.high);
  const bool is_relu = a.activation == vision::kRelu;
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
        if (is_relu) {
          v = hn::IfThenZeroElse(v < low, v);
        } else {
          v = hn::IfThenElse(v < hn::Zero(d), v * slope, v);
          v = hn::IfThenElse(v < low, low, hn::IfThenElse(v > high, high, v));
        }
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

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {
namespace {

HWY_EXPORT(PoolRange);
HWY_EXPORT(AssembleRange);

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
