#pragma once

#include <cstdint>

#include "doppio/core/schema.h"
#include "doppio/utils/host_device.h"

// The geometry of convolution, pooling and padding, and the arguments that give it.
namespace doppio::vision {

inline constexpr int kMaxAxes = 3;

// How a window moves along one spatial axis.
struct Axis {
  DOPPIO_HD int64_t extent() const { return dilation * (kernel - 1) + 1; }
  // The inputs [first(i), last(i)) lie in the window of output i, which is not dilated.
  DOPPIO_HD int64_t first(int64_t i) const { return Inside(i * stride - before); }
  DOPPIO_HD int64_t last(int64_t i) const { return Inside(i * stride - before + kernel); }
  DOPPIO_HD int64_t Inside(int64_t at) const { return at < 0 ? 0 : at < in ? at : in; }

  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  // The padding that the windows reach, and no more. It is negative where they leave inputs out.
  // A transposed convolution cuts this much off its output.
  int64_t before = 0;
  int64_t after = 0;
};

struct Window {
  // That member of each of the image's axes.
  Dims Each(int64_t Axis::* member) const;
  Dims InputShape() const;
  Dims OutputShape() const;
  Dims FilterShape() const;
  DOPPIO_HD int64_t in_pixels() const { return axes[0].in * axes[1].in * axes[2].in; }
  DOPPIO_HD int64_t out_pixels() const { return axes[0].out * axes[1].out * axes[2].out; }
  DOPPIO_HD int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  // Of a convolution.
  double Flops() const;

  int64_t batch = 0;
  int64_t channels = 0;
  int64_t filters = 0;  // the output's channels
  int64_t groups = 1;
  bool channels_last = false;
  bool transposed = false;
  int rank = 0;
  Axis axes[kMaxAxes] = {};  // the last `rank` are the image's
};

// Each declares the arguments that the function of its name reads.
Schema& OrderArg(Schema& schema);
Schema& ConvArgs(Schema& schema, bool transposed);
Schema& PoolArgs(Schema& schema);
Schema& PadArgs(Schema& schema);

bool IsChannelsLast(const Arguments& args);
int ChannelAxis(const Arguments& args, int rank);

// `image` and `filter` have one rank, from 3 to 5. They fail if the arguments do not fit.
Window ConvWindow(const Arguments& args, const Dims& image, const Dims& filter, bool transposed);
Window PoolWindow(const Arguments& args, const Dims& image);
Window PadWindow(const Arguments& args, const Dims& image);
// A window of one pixel, which leaves the image as it is.
Window PlainWindow(const Dims& image, bool channels_last);

}  // namespace doppio::vision
