#pragma once

#include <optional>
#include <vector>

#include "doppio/core/graph.h"
#include "doppio/operators/vision/activation.h"
#include "doppio/operators/vision/window.h"
#include "doppio/utils/function_ref.h"

// Finds the operators that can be done in one pass over an image, or folded into a convolution.
namespace doppio::vision {

// The axes of the images that a convolution reads and writes.
struct ImageOrder {
  friend bool operator==(const ImageOrder&, const ImageOrder&) = default;

  int channel_axis() const { return channels_last ? rank - 1 : 1; }

  int rank;
  bool channels_last;
};

// A Conv or a ConvTranspose whose filter and bias are valid constants.
struct ConstantConv {
  ImageOrder order;
  bool transposed;
  int64_t groups;
  int64_t filters;
  Tensor filter;  // on the CPU, like the bias, which may be undefined
  Tensor bias;
};

std::optional<ConstantConv> MatchConv(const Graph& graph, int op);

// x * scale + shift, with one value for each channel or one for all. Empty, it does nothing.
struct ChannelMap {
  int64_t size() const { return std::ssize(scale); }
  bool Fits(int64_t channels) const { return size() <= 1 || size() == channels; }
  double Scale(int64_t c) const { return scale.empty() ? 1 : scale[c % size()]; }
  double Shift(int64_t c) const { return shift.empty() ? 0 : shift[c % size()]; }
  // Follows it by `next`, if their sizes agree.
  bool Append(const ChannelMap& next);

  std::vector<double> scale;
  std::vector<double> shift;
};

// A convolution, a map, a sum with another image and an activation, in that order. Any may be
// missing, and each is the only reader of the one before.
struct Chain {
  struct Read {
    int op = -1;
    int input = 0;
  };

  std::vector<int> ops;
  std::optional<ConstantConv> conv;
  ChannelMap map;  // which includes the convolution's bias
  Read residual;
  Activation activation;
};

// The longest chain that starts at `op` and goes on through operators that `may_take` allows. It
// has no operators if `op` starts none.
Chain MatchChain(const Graph& graph, int op, ImageOrder order, FunctionRef<bool(int)> may_take);

// The filter, and the bias, that give the result of the chain's convolution and its map.
Tensor FoldedFilter(const Chain& chain);
Tensor FoldedBias(const Chain& chain);

}  // namespace doppio::vision
