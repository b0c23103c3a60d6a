#include "doppio/operators/vision/winograd.h"

#include <algorithm>
#include <array>

namespace doppio::vision {
namespace {

int64_t CountTiles(const Window& window) {
  return CeilDiv(window.axes[1].out, 2) * CeilDiv(window.axes[2].out, 2);
}

// Each batch reads the whole filter, so it should not have far fewer tiles than this.
int64_t CountBatches(int64_t tiles) {
  constexpr int64_t kTilesInBatch = 56;
  return tiles <= 3 * kTilesInBatch / 2 ? 1 : RoundUp(CeilDiv(tiles, kTilesInBatch), 2);
}

Window ProductsOf(const Window& window, int64_t tiles) {
  Window products = PlainWindow({1, tiles, kTilePoints * window.channels}, true);
  products.filters = kTilePoints * window.filters;
  products.groups = kTilePoints;
  return products;
}

std::array<double, 4> Spread(double a, double b, double c) {
  return {a, (a + b + c) / 2, (a - b + c) / 2, c};
}

}  // namespace

bool Winograd::Serves(const Window& window) {
  // With fewer tiles it waits for its larger filter, and with fewer channels for its transforms.
  constexpr int64_t kFewestTiles = 12;
  const auto is_plain = [](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.out >= 4;
  };
  return !window.transposed && window.rank == 2 && window.groups == 1 && is_plain(window.axes[1]) &&
         is_plain(window.axes[2]) && CountTiles(window) >= kFewestTiles &&
         std::min(window.channels, window.filters) >= kFewestTileChannels;
}

Winograd::Winograd(const Window& window)
    : window_(window),
      batches_(CountBatches(CountTiles(window))),
      tiles_in_batch_(CeilDiv(CountTiles(window), batches_)),
      products_(ProductsOf(window, tiles_in_batch_), {}),
      zeros_(window.channels) {}

Tensor Winograd::Transform(const Tensor& filter) const {
  const Channels taps(filter.shape(), window_.channels_last);
  Tensor points(DataType::kFloat, {kTilePoints, taps.batch, taps.count});
  const float* from = filter.data<float>();
  float* to = points.mutable_data<float>();
  const int64_t grain = GrainForBytes(kTilePoints * taps.count * sizeof(float));
  ParallelFor(taps.batch, grain, [&](int64_t begin, int64_t end) {
    constexpr int64_t kLine = 16;
    // The points lie far apart, so they are written a cache line at a time.
    float lines[kTilePoints][kLine];
    for (int64_t m = begin; m < end; ++m) {
      for (int64_t first = 0; first < taps.count; first += kLine) {
        const int64_t count = std::min(kLine, taps.count - first), step = taps.pixel_step();
        for (int64_t c = 0; c < count; ++c) {
          const float* g = from + m * taps.count * taps.pixels + (first + c) * taps.channel_step();
          std::array<double, 4> rows[3];
          for (int64_t i = 0; i < 3; ++i)
            rows[i] = Spread(g[3 * i * step], g[(3 * i + 1) * step], g[(3 * i + 2) * step]);
          for (int j = 0; j < 4; ++j) {
            const std::array<double, 4> column = Spread(rows[0][j], rows[1][j], rows[2][j]);
            for (int i = 0; i < 4; ++i) lines[4 * i + j][c] = static_cast<float>(column[i]);
          }
        }
        for (int64_t point = 0; point < kTilePoints; ++point)
          std::copy_n(lines[point], count, to + (point * taps.batch + m) * taps.count + first);
      }
    }
  });
  return points;
}

void Winograd::Run(const float* x, const float* packed, const ConvEpilogue& epilogue,
                   float* y) const {
  const int64_t in_floats = tiles_in_batch_ * kTilePoints * window_.channels;
  const int64_t out_floats = tiles_in_batch_ * kTilePoints * window_.filters;
  // Threads take batches if there is one for each, and otherwise share each step.
  ParallelFor(batches_, batches_ < NumThreads() ? batches_ : 1, [&](int64_t begin, int64_t end) {
    thread_local Scratch scratch;
    float* in =
        scratch.Reserve<float>(Device::Cpu(), in_floats + out_floats + products_.scratch_floats());
    float* out = in + in_floats;
    for (int64_t batch = begin; batch < end; ++batch) {
      const Tiles tiles = {window_, batch * tiles_in_batch_, tiles_in_batch_};
      ImageToTiles(tiles, x, zeros_.data(), in);
      products_.Run(in, packed, nullptr, out, out + out_floats);
      TilesToImage(tiles, out, epilogue, y);
    }
  });
}

}  // namespace doppio::vision
