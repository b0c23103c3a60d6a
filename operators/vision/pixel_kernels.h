#pragma once

#include <cstdint>
#include <span>

#include "doppio/operators/vision/window_ops.h"

// Doppio's own loops over images on the CPU, whose channels are last whatever a window says.
// Pooling is here because oneDNN's loses NaN.
namespace doppio::vision {

void Pool(const Window& window, Pooling pooling, const float* x, float* y);

// Makes an image from runs of other images' channels, and on the way computes
// activation(x * scale + shift + residual).
struct Assembly {
  struct Run {
    int64_t from;   // where it starts in the first pixel, counted from `base`
    int64_t pitch;  // the channels of the image that it comes from
    int64_t to;     // its first channel in the result
    int64_t count;
  };

  int64_t pixels;
  int64_t channels;
  std::span<const Run> runs;
  const float* base;
  const float* scale;  // null, or like `shift` a value for each channel
  const float* shift;
  const float* residual;  // null, or an image like the result
  Activation activation;
};

void Assemble(const Assembly& assembly, float* y);

// Some of the 2x2 tiles of a convolution's output, in row-major order. They may go beyond its end.
struct Tiles {
  const Window& window;
  int64_t first;
  int64_t count;
};

inline constexpr int64_t kTilePoints = 16;
inline constexpr int64_t kFewestTileChannels = 16;

// The transforms of winograd.h, to and from [tile, point, channel]. `zeros` is a pixel of padding.
void ImageToTiles(const Tiles& tiles, const float* x, const float* zeros, float* points);
void TilesToImage(const Tiles& tiles, const float* points, const ConvEpilogue& epilogue, float* y);

// Copies matrices of [rows, columns] to [columns, rows].
void Transpose(int64_t matrices, int64_t rows, int64_t columns, const float* from, float* to);

}  // namespace doppio::vision
