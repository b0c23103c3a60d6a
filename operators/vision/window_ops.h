#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/vision/activation.h"
#include "doppio/operators/vision/channels.h"
#include "doppio/operators/vision/resample.h"

// Convolution, pooling and LRN. Each is a template over the class that calls oneDNN or cuDNN.
namespace doppio::vision {

enum class Pooling { kMax, kAverage, kAverageWithPadding };

Pooling PoolingOf(const Arguments& args, bool is_max);

struct Lrn {
  explicit Lrn(const Arguments& args);

  int64_t size;
  float alpha;
  float beta;
  float bias;
};

// Takes the padding out of a convolution's window, and returns the window of a step that does it
// instead: before a convolution, or after a transposed one.
Window SplitOffPadding(Window& window);

// Also serves FusedConv, whose fourth input is added to the result.
void ConvShapes(ShapeContext& c, bool transposed);

// What follows the products. Either pointer may be null.
struct ConvEpilogue {
  DOPPIO_HD float operator()(int64_t i, int64_t, int64_t c) const {
    const float value = bias ? y[i] + bias[c] : y[i];
    return activation(residual ? value + residual[i] : value);
  }

  const float* y;
  const float* bias;
  const float* residual;
  Activation activation;
};

template <class Library>
class ConvOp final : public Operator<typename Library::Context> {
 public:
  using Context = typename Library::Context;

  ConvOp(const Arguments& args, bool transposed, Activation activation = {})
      : args_(args), transposed_(transposed), activation_(activation) {
    IsChannelsLast(args);  // refuses a bad order before a fusion reads it
  }

  void Plan(const Operands& io, Context& context) override {
    window_ = ConvWindow(args_, io.input(0).shape(), io.input(1).shape(), transposed_);
    has_products_ = io.input(0).numel() > 0 && io.output(0).numel() > 0;
    if (!has_products_) return;
    Window inner = window_;
    pads_itself_ = !Library::Pads(inner);
    if (pads_itself_) {
      padding_ = SplitOffPadding(inner);
      staged_.Resize(DataType::kFloat, transposed_ ? inner.OutputShape() : inner.InputShape(),
                     context.device());
    }
    library_.Plan(inner, context);
  }

  void Run(const Operands& io, Context& context) override {
    const auto input = [&](int i) {
      return i < io.num_inputs() ? io.input(i).data<float>() : nullptr;
    };
    Tensor& output = io.output(0);
    if (output.numel() == 0) return;
    float* y = output.mutable_data<float>();
    if (!has_products_) {
      ZeroBytes(y, context.device(), output.nbytes());
    } else if (!pads_itself_) {
      library_.Run(input(0), input(1), y, context);
    } else if (float* staged = staged_.mutable_data<float>(); transposed_) {
      library_.Run(input(0), input(1), staged, context);
      Resample(context, padding_, PadMap{}, staged, y);
    } else {
      Resample(context, padding_, PadMap{}, input(0), staged);
      library_.Run(staged, input(1), y, context);
    }
    if (io.num_inputs() > 2) {
      MapChannels(context, Channels(output.shape(), window_.channels_last),
                  ConvEpilogue{y, input(2), input(3), activation_}, y);
    }
  }

  double Flops(const Operands&) const override { return window_.Flops(); }

 private:
  const Arguments& args_;
  bool transposed_;
  Activation activation_;
  Window window_;
  Window padding_;
  bool has_products_ = false;
  bool pads_itself_ = false;
  Tensor staged_;
  Library library_;
};

template <class Library, bool kTransposed>
std::unique_ptr<Operator<typename Library::Context>> MakeConv(const Arguments& args) {
  return std::make_unique<ConvOp<Library>>(args, kTransposed);
}

template <class Library>
std::unique_ptr<Operator<typename Library::Context>> MakeFusedConv(const Arguments& args) {
  const std::span<const float> activation = args.Floats("activation");
  return std::make_unique<ConvOp<Library>>(args, false,
                                           Activation{activation[0], activation[1], activation[2]});
}

template <class Library, bool kIsMax>
class PoolOp final : public Operator<typename Library::Context> {
 public:
  using Context = typename Library::Context;

  explicit PoolOp(const Arguments& args) : args_(args) { IsChannelsLast(args); }

  void Plan(const Operands& io, Context&) override {
    if (io.output(0).numel() == 0) return;
    library_.Plan(PoolWindow(args_, io.input(0).shape()), PoolingOf(args_, kIsMax));
  }
  void Run(const Operands& io, Context& context) override {
    if (io.output(0).numel() == 0) return;
    library_.Run(io.input(0).data<float>(), io.output(0).mutable_data<float>(), context);
  }

 private:
  const Arguments& args_;
  Library library_;
};

// LRN's second output, and with `normalizes` its first.
struct LrnFormula {
  DOPPIO_HD float operator()(int64_t i, int64_t, int64_t c) const {
    const int64_t reach = lrn.size / 2;
    float sum = 0;
    for (int64_t k = c < reach ? -c : -reach; k <= reach && c + k < channels.count; ++k) {
      const float neighbour = x[i + k * channels.channel_step()];
      sum += neighbour * neighbour;
    }
    const float scale = lrn.bias + lrn.alpha / lrn.size * sum;
    return normalizes ? x[i] * powf(scale, -lrn.beta) : scale;
  }

  const float* x;
  Channels channels;
  Lrn lrn;
  bool normalizes;
};

template <class Library>
class LrnOp final : public Operator<typename Library::Context> {
 public:
  using Context = typename Library::Context;

  explicit LrnOp(const Arguments& args) : lrn_(args), channels_last_(IsChannelsLast(args)) {}

  void Plan(const Operands& io, Context&) override {
    uses_library_ = io.input(0).numel() > 0 && Library::Takes(lrn_);
    if (uses_library_) library_.Plan(PlainWindow(io.input(0).shape(), channels_last_), lrn_);
  }
  void Run(const Operands& io, Context& context) override {
    const float* x = io.input(0).data<float>();
    const Channels channels(io.input(0).shape(), channels_last_);
    if (uses_library_) library_.Run(x, io.output(0).mutable_data<float>(), context);
    for (int i = uses_library_ ? 1 : 0; i < io.num_outputs(); ++i) {
      MapChannels(context, channels, LrnFormula{x, channels, lrn_, i == 0},
                  io.output(i).mutable_data<float>());
    }
  }

 private:
  Lrn lrn_;
  bool channels_last_;
  bool uses_library_ = false;
  Library library_;
};

}  // namespace doppio::vision
