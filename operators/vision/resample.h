#pragma once

#include "doppio/operators/vision/rows.h"
#include "doppio/operators/vision/window.h"

// Images in which each pixel is a copy of one input pixel, or a constant. A map gives the input's
// position along one axis for the output's, or -1 for the constant.
namespace doppio::vision {

enum class PadMode { kConstant, kReflect, kEdge };

struct PadMap {
  DOPPIO_HD int64_t operator()(int, const Axis& axis, int64_t i) const {
    const int64_t at = i - axis.before;
    if (at >= 0 && at < axis.in) return at;
    if (mode == PadMode::kReflect) return at < 0 ? -at : 2 * axis.in - 2 - at;
    return mode == PadMode::kConstant ? -1 : at < 0 ? 0 : axis.in - 1;
  }

  PadMode mode = PadMode::kConstant;
};

// Caffe2's arithmetic, in float, decides which pixel is the nearest.
struct NearestMap {
  DOPPIO_HD int64_t operator()(int index, const Axis& axis, int64_t i) const {
    const auto at = static_cast<int64_t>(static_cast<float>(i) / (index == 2 ? width : height));
    return at < axis.in ? at : axis.in - 1;
  }

  float height;
  float width;
};

// A row is a pixel's channels if those are last, and otherwise a line of pixels.
template <class Map>
struct ResampleRows {
  DOPPIO_HD void operator()(int64_t row, int64_t begin, int64_t end) const {
    const bool is_pixel = window.channels_last;
    const Axis& line = window.axes[kMaxAxes - 1];
    float* to = y + row * (is_pixel ? window.channels : line.out);
    int64_t offset = 0, step = is_pixel ? window.channels : line.in;
    bool inside = true;
    for (int i = kMaxAxes - 1; i >= 0; --i) {
      if (i == kMaxAxes - 1 && !is_pixel) continue;
      const Axis& axis = window.axes[i];
      const int64_t at = map(i, axis, row % axis.out);
      inside = inside && at >= 0;
      offset += at * step;
      step *= axis.in;
      row /= axis.out;
    }
    offset += row * step;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t at = is_pixel ? i : map(kMaxAxes - 1, line, i);
      to[i] = inside && at >= 0 ? x[offset + at] : fill;
    }
  }

  const float* x;
  float* y;
  Window window;
  Map map;
  float fill;
};

template <class Context, class Map>
void Resample(Context& context, const Window& window, const Map& map, const float* x, float* y,
              float fill = 0) {
  const int64_t width = window.channels_last ? window.channels : window.axes[kMaxAxes - 1].out;
  if (width == 0) return;
  ForEachSpan(context, window.batch * window.channels * window.out_pixels() / width, width,
              ResampleRows<Map>{x, y, window, map, fill});
}

}  // namespace doppio::vision
