#include "doppio/operators/vision/window_ops.h"

#include "doppio/core/registry.h"
#include "doppio/operators/vision/on_cpu.h"

namespace doppio::vision {

Pooling PoolingOf(const Arguments& args, bool is_max) {
  if (is_max) return Pooling::kMax;
  return args.Bool("count_include_pad") ? Pooling::kAverageWithPadding : Pooling::kAverage;
}

Lrn::Lrn(const Arguments& args)
    : size(args.Int("size")),
      alpha(args.Float("alpha")),
      beta(args.Float("beta")),
      bias(args.Float("bias")) {
  DOPPIO_ENFORCE(size > 0 && size % 2 == 1, "\"size\" is {}, but must be positive and odd", size);
}

Window SplitOffPadding(Window& window) {
  Window padding = window;
  padding.channels = padding.filters = window.transposed ? window.filters : window.channels;
  for (int i = 0; i < kMaxAxes; ++i) {
    Axis &axis = window.axes[i], &pad = padding.axes[i];
    if (window.transposed) {
      pad.in = axis.out += axis.before + axis.after;
      pad.before = -axis.before;
    } else {
      pad.out = axis.in += axis.before + axis.after;
    }
    axis.before = axis.after = 0;
  }
  return padding;
}

void ConvShapes(ShapeContext& c, bool transposed) {
  c.RequireType(0, DataType::kFloat);
  for (int i = 1; i < c.num_inputs(); ++i) c.RequireSameType(i, 0);
  c.RequireRank(1, 3, 2 + kMaxAxes);
  c.RequireRank(0, c.rank(1));
  const Window window = ConvWindow(c.args(), c.shape(0), c.shape(1), transposed);
  const int axis = ChannelAxis(c.args(), c.rank(0));
  const int64_t channels =
      transposed ? c.shape(1)[0] : Product(Dims{c.shape(1)[axis], window.groups});
  DOPPIO_ENFORCE(window.channels == channels, "{} is {} and needs {} channels, but {} is {} in {}",
                 c.name(1), c.shape(1), channels, c.name(0), c.shape(0), c.args().String("order"));
  if (c.num_inputs() > 2) c.RequireShape(2, {window.filters}, 1);
  if (c.num_inputs() > 3) c.RequireShape(3, window.OutputShape(), 0);
  c.SetOutput(0, DataType::kFloat, window.OutputShape());
}

namespace {

constexpr const char* kImages = "Float32 images of one to three dimensions: [N, C, H, W] in 2-D.";

template <bool kTransposed>
Schema& DefineConv(Registry& registry, const char* name, const char* filter) {
  return ConvArgs(registry.Define(name, MakeConv<CpuConvolution, kTransposed>), kTransposed)
      .Input("input", kImages)
      .Input("filter", filter)
      .OptionalInput("bias", "[M].")
      .Output("output", "Images of M channels.")
      .NoGradient()
      .Shapes([](ShapeContext& c) { ConvShapes(c, kTransposed); });
}

template <bool kIsMax>
Schema& DefinePool(Registry& registry, const char* name) {
  return PoolArgs(registry.Define<PoolOp<CpuPooling, kIsMax>>(name))
      .Input("input", kImages)
      .Output("output", "A pixel for each window.")
      .NoGradient()
      .Shapes([](ShapeContext& c) {
        c.RequireType(0, DataType::kFloat);
        c.RequireRank(0, 3, 2 + kMaxAxes);
        c.SetOutput(0, DataType::kFloat, PoolWindow(c.args(), c.shape(0)).OutputShape());
      });
}

const Registration kRegistration([](Registry& registry) {
  DefineConv<false>(registry, "Conv", "[M, C / group, kH, kW], or in NHWC [M, kH, kW, C / group].")
      .Doc("Correlates images with M filters, which are not flipped, and adds a bias to each.");
  DefineConv<true>(registry, "ConvTranspose",
                   "[C, M / group, kH, kW], or in NHWC [C, kH, kW, M / group].")
      .Doc(
          "Adds each pixel times the filter to the output, a stride apart, and cuts the padding "
          "off.");

  DefinePool<true>(registry, "MaxPool")
      .Doc("The largest value of each window in each channel, or NaN if it has one.");
  DefinePool<false>(registry, "AveragePool")
      .Doc("The mean of each window in each channel.")
      .BoolArg("count_include_pad", false, "Counts the padding as zeros.");

  OrderArg(registry.Define<LrnOp<CpuLrn>>("LRN"))
      .Doc(
          "Local response normalization: x / scale^beta, where the scale is bias + alpha / size "
          "times the sum of the squares in `size` neighbouring channels.")
      .Input("input", "Float32 images of two dimensions.")
      .Output("output", "Shaped like the input.")
      .OptionalOutput("scale", "Likewise.")
      .RequiredArg("size", ArgType::kInt, "An odd number of channels.")
      .FloatArg("alpha", 0, "The factor of the mean square.")
      .FloatArg("beta", 0, "The exponent.")
      .FloatArg("bias", 1, "The scale where all is zero.")
      .NoGradient()
      .Shapes([](ShapeContext& c) {
        c.RequireType(0, DataType::kFloat);
        c.RequireRank(0, 4);
        for (const int i : {0, 1}) c.SetOutput(i, DataType::kFloat, c.shape(0));
      });
});

}  // namespace
}  // namespace doppio::vision
