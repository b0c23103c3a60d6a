#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/vision/resample.h"

// The operators that move pixels or channels, and compute nothing.
namespace doppio::vision {

PadMode PadModeOf(const Arguments& args);
// `scales` is the optional input.
NearestMap NearestMapOf(const Arguments& args, const Tensor* scales);
Window NearestWindow(const Arguments& args, const Dims& image, NearestMap map);

// The order of axes that makes the channels of a tensor the last axis, or the second.
Dims ChannelsTo(bool last, int rank);

template <class Context>
class PadImageOp final : public Operator<Context> {
 public:
  explicit PadImageOp(const Arguments& args)
      : args_(args), map_{PadModeOf(args)}, fill_(args.Float("value")) {}

  void Plan(const Operands& io, Context&) override {
    window_ = PadWindow(args_, io.input(0).shape());
  }
  void Run(const Operands& io, Context& context) override {
    Resample(context, window_, map_, io.input(0).data<float>(), io.output(0).mutable_data<float>(),
             fill_);
  }

 private:
  const Arguments& args_;
  PadMap map_;
  float fill_;
  Window window_;
};

template <class Context>
class ResizeNearestOp final : public Operator<Context> {
 public:
  explicit ResizeNearestOp(const Arguments& args) : args_(args) {}

  void Plan(const Operands& io, Context&) override {
    map_ = NearestMapOf(args_, io.num_inputs() > 1 ? &io.input(1) : nullptr);
    window_ = NearestWindow(args_, io.input(0).shape(), map_);
  }
  void Run(const Operands& io, Context& context) override {
    Resample(context, window_, map_, io.input(0).data<float>(), io.output(0).mutable_data<float>());
  }

 private:
  const Arguments& args_;
  NearestMap map_ = {};
  Window window_;
};

template <class Context>
class ChannelShuffleOp final : public Operator<Context> {
 public:
  explicit ChannelShuffleOp(const Arguments& args)
      : channels_last_(IsChannelsLast(args)), groups_(args.Int("group")) {}

  void Run(const Operands& io, Context&) override {
    const Tensor& x = io.input(0);
    if (x.numel() == 0) return;
    const int axis = channels_last_ ? x.rank() - 1 : 1;
    const Tensor from = x.View({Product(x.shape(), 0, axis), groups_, x.size(axis) / groups_,
                                Product(x.shape(), axis + 1, x.rank())})
                            .Permute({0, 2, 1, 3});
    io.output(0).View(from.shape()).CopyFrom(from);
  }

 private:
  bool channels_last_;
  int64_t groups_;
};

template <class Context, bool kToLast>
class SwitchOrderOp final : public Operator<Context> {
 public:
  void Run(const Operands& io, Context&) override {
    io.output(0).CopyFrom(io.input(0).Permute(ChannelsTo(kToLast, io.input(0).rank())));
  }
};

}  // namespace doppio::vision
