#pragma once

#include <vector>

#include "doppio/operators/vision/onednn.h"
#include "doppio/operators/vision/pixel_kernels.h"

namespace doppio::vision {

// Gives oneDNN a 3x3 convolution of one image as a 1x1 convolution of 16 groups, which has 4/9 of
// the products: Winograd's F(2x2, 3x3). Its transforms only add, subtract and halve, so it is as
// accurate as the direct sum, which the forms with larger tiles are not.
class Winograd {
 public:
  // Whether it takes the convolution, and is the faster way.
  static bool Serves(const Window& window);

  explicit Winograd(const Window& window);

  const OneDnnConvolution& products() const { return products_; }
  // The filter of `products`, from one that is laid out as the window says.
  Tensor Transform(const Tensor& filter) const;

  // Images have their channels last. The epilogue needs a bias, and its `y` is not read.
  void Run(const float* x, const float* packed, const ConvEpilogue& epilogue, float* y) const;

 private:
  Window window_;
  // Tiles go through all three steps in batches that stay in the cache.
  int64_t batches_;
  int64_t tiles_in_batch_;
  OneDnnConvolution products_;
  std::vector<float> zeros_;
};

}  // namespace doppio::vision
