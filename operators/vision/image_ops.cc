#include "doppio/operators/vision/image_ops.h"

#include <algorithm>

#include "doppio/core/registry.h"
#include "doppio/utils/text.h"

namespace doppio::vision {

PadMode PadModeOf(const Arguments& args) {
  const std::string& mode = args.String("mode");
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "edge") return PadMode::kEdge;
  DOPPIO_ENFORCE(mode == "constant", "mode is {}, but must be constant, reflect or edge",
                 Quote(mode));
  return PadMode::kConstant;
}

NearestMap NearestMapOf(const Arguments& args, const Tensor* scales) {
  if (scales) return {scales->data<float>()[0], scales->data<float>()[1]};
  return {args.Float("height_scale"), args.Float("width_scale")};
}

Window NearestWindow(const Arguments& args, const Dims& image, NearestMap map) {
  Window window = PlainWindow(image, IsChannelsLast(args));
  for (const int i : {1, 2}) {
    const float scale = i == 1 ? map.height : map.width;
    const float size = static_cast<float>(window.axes[i].in) * scale;
    DOPPIO_ENFORCE(scale > 0 && size < 0x1p31F,
                   "a scale is {}, but must be positive and give a side under 2^31", scale);
    window.axes[i].out = static_cast<int64_t>(size);
  }
  return window;
}

Dims ChannelsTo(bool last, int rank) {
  Dims order;
  for (int i = 0; i < rank; ++i) {
    if (i != (last ? 1 : rank - 1)) order.push_back(i);
  }
  order.insert(last ? rank - 1 : 1, last ? 1 : rank - 1);
  return order;
}

namespace {

void PadImageShapes(ShapeContext& c) {
  c.RequireType(0, DataType::kFloat);
  c.RequireRank(0, 3, 2 + kMaxAxes);
  const Window window = PadWindow(c.args(), c.shape(0));
  const PadMode mode = PadModeOf(c.args());
  for (const Axis& axis : window.axes) {
    const int64_t pad = std::max(axis.before, axis.after);
    DOPPIO_ENFORCE(
        pad <= 0 || mode == PadMode::kConstant || axis.in > (mode == PadMode::kReflect ? pad : 0),
        "{} is {}, which is too small for a padding of {} in this mode", c.name(0), c.shape(0),
        pad);
  }
  c.SetOutput(0, DataType::kFloat, window.OutputShape());
}

void ResizeNearestShapes(ShapeContext& c) {
  c.RequireType(0, DataType::kFloat);
  c.RequireRank(0, 4);
  const bool has_scales = c.num_inputs() > 1;
  if (has_scales) {
    c.RequireType(1, DataType::kFloat);
    DOPPIO_ENFORCE(c.numel(1) == 2, "{} is {}, but needs two values", c.name(1), c.shape(1));
  }
  const NearestMap map = NearestMapOf(c.args(), has_scales ? &c.values(1) : nullptr);
  c.SetOutput(0, DataType::kFloat, NearestWindow(c.args(), c.shape(0), map).OutputShape());
}

void ChannelShuffleShapes(ShapeContext& c) {
  c.RequireRank(0, 2, kMaxRank);
  const int64_t groups = c.args().Int("group");
  const int64_t channels = c.shape(0)[ChannelAxis(c.args(), c.rank(0))];
  DOPPIO_ENFORCE(groups > 0 && channels % groups == 0,
                 "\"group\" is {}, but must be positive and divide the {} channels of {}", groups,
                 channels, c.name(0));
  c.SetOutput(0, c.dtype(0), c.shape(0));
}

template <bool kToLast>
void DefineSwitch(Registry& registry, const char* name) {
  registry.Define<SwitchOrderOp<CPUContext, kToLast>>(name)
      .Doc(kToLast ? "Makes the channels, which are the second axis, the last."
                   : "Makes the channels, which are the last axis, the second.")
      .Input("input", "A tensor of any type, with three axes or more.")
      .Output("output", "The same images in the other order.")
      .NoGradient()
      .Shapes([](ShapeContext& c) {
        c.RequireRank(0, 3, kMaxRank);
        Dims shape = ChannelsTo(kToLast, c.rank(0));
        for (int64_t& axis : shape) axis = c.shape(0)[static_cast<int>(axis)];
        c.SetOutput(0, c.dtype(0), shape);
      });
}

const Registration kRegistration([](Registry& registry) {
  PadArgs(registry.Define<PadImageOp<CPUContext>>("PadImage"))
      .Doc("Pads the sides of images. A negative padding crops.")
      .Input("input", "Float32 images of one to three dimensions.")
      .Output("output", "The padded images.")
      .StringArg("mode", "constant",
                 "constant pads with `value`, edge with the outermost pixel, and reflect with the "
                 "image mirrored about that pixel.")
      .FloatArg("value", 0, "The constant.")
      .NoGradient()
      .Shapes(PadImageShapes);

  OrderArg(registry.Define<ResizeNearestOp<CPUContext>>("ResizeNearest"))
      .Doc(
          "Scales images, by giving each output pixel the input pixel at its position over the "
          "scale, rounded down.")
      .Input("input", "Float32 images of two dimensions.")
      .OptionalInput("scales", "The height's and the width's, in place of the arguments.",
                     Residence::kHost)
      .Output("output", "Images whose sides are the input's times the scales, rounded down.")
      .FloatArg("height_scale", 1, "The factor of the height.")
      .FloatArg("width_scale", 1, "The factor of the width.")
      .NoGradient()
      .Shapes(ResizeNearestShapes);

  OrderArg(registry.Define<ChannelShuffleOp<CPUContext>>("ChannelShuffle"))
      .Doc("Cuts the channels into groups, and takes one from each group in turn.")
      .Input("input", "A tensor of any type.")
      .Output("output", "Shaped like the input.")
      .IntArg("group", 1, "The number of groups.")
      .IntArg("kernel", 1, "Not read. Caffe2's ShuffleNet gives it.")
      .NoGradient()
      .Shapes(ChannelShuffleShapes);

  DefineSwitch<true>(registry, "NCHW2NHWC");
  DefineSwitch<false>(registry, "NHWC2NCHW");
});

}  // namespace
}  // namespace doppio::vision
