#pragma once

#include <cmath>

#include "doppio/core/operator.h"
#include "doppio/operators/vision/channels.h"
#include "doppio/operators/vision/window.h"

// The operators that treat each channel by parameters of its own.
namespace doppio::vision {

struct Affine {
  DOPPIO_HD float operator()(int64_t i, int64_t, int64_t c) const {
    return x[i] * scale[c] + bias[c];
  }

  const float* x;
  const float* scale;
  const float* bias;
};

struct Leak {
  DOPPIO_HD float operator()(int64_t i, int64_t, int64_t c) const {
    return (x[i] > 0 ? 1 : slope[c * step]) * x[i];
  }

  const float* x;
  const float* slope;
  int64_t step;  // 0 if the channels share a slope
};

struct Normalize {
  DOPPIO_HD float operator()(int64_t i, int64_t image, int64_t c) const {
    const int64_t at = image * step + c;
    return (x[i] - mean[at]) * (inverse_deviation[at] * scale[c]) + bias[c];
  }

  const float* x;
  const float* scale;
  const float* bias;
  const float* mean;
  const float* inverse_deviation;
  int64_t step;  // 0 if the images share their moments
};

DOPPIO_HD inline double InverseDeviation(double variance, float epsilon) {
  return 1 / std::sqrt(variance + epsilon);
}

struct InvertVariance {
  DOPPIO_HD void operator()(int64_t c) const {
    to[c] = static_cast<float>(InverseDeviation(variance[c], epsilon));
  }

  const float* variance;
  float epsilon;
  float* to;
};

// The mean and the variance of each channel of each image, in two steps. Sums are of the distances
// to the channel's first value, so a large mean does not swamp the variance.
struct Moments {
  static constexpr int64_t kPiece = 256;

  DOPPIO_HD int64_t pieces() const { return CeilDiv(channels.pixels, kPiece); }
  DOPPIO_HD const float* Channel(int64_t image, int64_t c) const {
    return x + image * channels.count * channels.pixels + c * channels.channel_step();
  }

  Channels channels;
  const float* x;
  double* sums;  // [image, piece, channel, 2]
};

struct SumPiece : Moments {
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t piece = i / channels.count % pieces(), end = (piece + 1) * kPiece;
    const float* values = Channel(i / channels.count / pieces(), i % channels.count);
    double sum = 0, squares = 0;
    for (int64_t p = piece * kPiece; p < end && p < channels.pixels; ++p) {
      const double distance = static_cast<double>(values[p * channels.pixel_step()]) - values[0];
      sum += distance;
      squares += distance * distance;
    }
    sums[2 * i] = sum;
    sums[2 * i + 1] = squares;
  }
};

struct JoinPieces : Moments {
  DOPPIO_HD void operator()(int64_t i) const {
    const int64_t image = i / channels.count, c = i % channels.count;
    double sum = 0, squares = 0;
    for (int64_t piece = image * pieces(); piece < (image + 1) * pieces(); ++piece) {
      sum += sums[2 * (piece * channels.count + c)];
      squares += sums[2 * (piece * channels.count + c) + 1];
    }
    const double shift = sum / channels.pixels,
                 variance = squares / channels.pixels - shift * shift;
    mean[i] = static_cast<float>(shift + (channels.pixels > 0 ? *Channel(image, c) : 0));
    inverse_deviation[i] = static_cast<float>(InverseDeviation(variance, epsilon));
  }

  float epsilon;
  float* mean;
  float* inverse_deviation;
};

// Writes formula(i, image, channel) to the first output.
template <class Context>
class ChannelOp : public Operator<Context> {
 public:
  explicit ChannelOp(const Arguments& args) : channels_last_(IsChannelsLast(args)) {}

 protected:
  static const float* In(const Operands& io, int i) { return io.input(i).data<float>(); }
  Channels ChannelsOf(const Operands& io) const { return {io.input(0).shape(), channels_last_}; }

  template <class Formula>
  void Map(const Operands& io, Context& context, const Formula& formula) const {
    MapChannels(context, ChannelsOf(io), formula, io.output(0).mutable_data<float>());
  }

 private:
  bool channels_last_;
};

template <class Context>
class AffineChannelOp final : public ChannelOp<Context> {
 public:
  using ChannelOp<Context>::ChannelOp;

  void Run(const Operands& io, Context& context) override {
    this->Map(io, context, Affine{this->In(io, 0), this->In(io, 1), this->In(io, 2)});
  }
};

template <class Context>
class PReluOp final : public ChannelOp<Context> {
 public:
  using ChannelOp<Context>::ChannelOp;

  void Run(const Operands& io, Context& context) override {
    this->Map(io, context, Leak{this->In(io, 0), this->In(io, 1), io.input(1).numel() > 1});
  }
};

template <class Context>
class SpatialBNOp final : public ChannelOp<Context> {
 public:
  explicit SpatialBNOp(const Arguments& args)
      : ChannelOp<Context>(args), epsilon_(args.Float("epsilon")) {
    DOPPIO_ENFORCE(args.Bool("is_test"),
                   "\"is_test\" is not 1, and training with batch statistics is not supported");
  }

  void Run(const Operands& io, Context& context) override {
    const int64_t count = io.input(4).numel();
    float* inverse = inverse_.Reserve<float>(context.device(), count);
    ForEachIndex(context, count, 2 * sizeof(float),
                 InvertVariance{this->In(io, 4), epsilon_, inverse});
    this->Map(
        io, context,
        Normalize{this->In(io, 0), this->In(io, 1), this->In(io, 2), this->In(io, 3), inverse, 0});
  }

 private:
  float epsilon_;
  Scratch inverse_;
};

template <class Context>
class InstanceNormOp final : public ChannelOp<Context> {
 public:
  explicit InstanceNormOp(const Arguments& args)
      : ChannelOp<Context>(args), epsilon_(args.Float("epsilon")) {}

  void Run(const Operands& io, Context& context) override {
    Moments moments = {this->ChannelsOf(io), this->In(io, 0), nullptr};
    const int64_t count = moments.channels.batch * moments.channels.count;
    const auto place = [&](int output, Scratch& otherwise) {
      return output < io.num_outputs() ? io.output(output).mutable_data<float>()
                                       : otherwise.Reserve<float>(context.device(), count);
    };
    float *mean = place(1, mean_), *inverse = place(2, inverse_);
    moments.sums = sums_.Reserve<double>(context.device(), 2 * count * moments.pieces());
    ForEachIndex(context, count * moments.pieces(), Moments::kPiece * sizeof(float),
                 SumPiece{moments});
    ForEachIndex(context, count, 2 * moments.pieces() * sizeof(double),
                 JoinPieces{moments, epsilon_, mean, inverse});
    this->Map(io, context,
              Normalize{moments.x, this->In(io, 1), this->In(io, 2), mean, inverse,
                        moments.channels.count});
  }

 private:
  float epsilon_;
  Scratch sums_;
  Scratch mean_;
  Scratch inverse_;
};

}  // namespace doppio::vision
