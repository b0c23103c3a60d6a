#pragma once

#include "doppio/core/dims.h"
#include "doppio/operators/vision/rows.h"

namespace doppio::vision {

// A tensor as [batch, channels, pixels], or as [batch, pixels, channels].
struct Channels {
  Channels(const Dims& shape, bool channels_last)
      : batch(shape[0]),
        count(channels_last ? shape.back() : shape[1]),
        pixels(channels_last ? Product(shape, 1, shape.size() - 1)
                             : Product(shape, 2, shape.size())),
        last(channels_last || pixels == 1) {}

  DOPPIO_HD int64_t pixel_step() const { return last ? count : 1; }
  DOPPIO_HD int64_t channel_step() const { return last ? 1 : pixels; }

  int64_t batch;
  int64_t count;
  int64_t pixels;
  bool last;
};

template <class Formula>
struct ChannelRows {
  DOPPIO_HD void operator()(int64_t row, int64_t begin, int64_t end) const {
    if (channels.last) {
      const int64_t image = row / channels.pixels, first = row * channels.count;
      for (int64_t c = begin; c < end; ++c) y[first + c] = formula(first + c, image, c);
    } else {
      const int64_t image = row / channels.count, c = row % channels.count;
      const int64_t first = row * channels.pixels;
      for (int64_t i = first + begin; i < first + end; ++i) y[i] = formula(i, image, c);
    }
  }

  Channels channels;
  Formula formula;
  float* y;
};

// Sets each y[i] to formula(i, its image, its channel).
template <class Context, class Formula>
void MapChannels(Context& context, const Channels& channels, const Formula& formula, float* y) {
  ForEachSpan(context, channels.batch * (channels.last ? channels.pixels : channels.count),
              channels.last ? channels.count : channels.pixels,
              ChannelRows<Formula>{channels, formula, y});
}

}  // namespace doppio::vision
