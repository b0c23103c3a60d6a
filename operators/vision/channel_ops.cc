#include "doppio/operators/vision/channel_ops.h"

#include "doppio/core/registry.h"

namespace doppio::vision {
namespace {

// Checks the input and its parameters, sets the first output and returns the channels.
int64_t CheckChannels(ShapeContext& c, bool may_share) {
  c.RequireType(0, DataType::kFloat);
  c.RequireRank(0, 2, kMaxRank);
  const int64_t channels = c.shape(0)[ChannelAxis(c.args(), c.rank(0))];
  for (int i = 1; i < c.num_inputs(); ++i) {
    c.RequireSameType(i, 0);
    DOPPIO_ENFORCE(c.numel(i) == channels || (may_share && c.numel(i) == 1),
                   "{} is {}, but {} is {} and needs [{}]{}", c.name(i), c.shape(i), c.name(0),
                   c.shape(0), channels, may_share ? " or [1]" : "");
  }
  c.SetOutput(0, DataType::kFloat, c.shape(0));
  return channels;
}

void NormalizeShapes(ShapeContext& c) {
  const float epsilon = c.args().Float("epsilon");
  DOPPIO_ENFORCE(epsilon >= 0, "\"epsilon\" is {}, but must not be negative", epsilon);
  const int64_t channels = CheckChannels(c, false);
  for (int i = 1; i < c.num_outputs(); ++i)
    c.SetOutput(i, DataType::kFloat, {c.shape(0)[0], channels});
}

Schema& PerChannel(Schema& schema) {
  return OrderArg(schema)
      .Input("input", "Float32, with the examples on the first axis.")
      .Output("output", "Shaped like the input.")
      .InPlace(0, 0)
      .NoGradient();
}

Schema& Scaled(Schema& schema) {
  return PerChannel(schema)
      .Input("scale", "A factor for each channel.")
      .Input("bias", "A term for each channel.");
}

Schema& Normalized(Schema& schema) {
  return Scaled(schema)
      .FloatArg("epsilon", 1e-5F, "Is added to the variance.")
      .Shapes(NormalizeShapes);
}

const Registration kRegistration([](Registry& registry) {
  Scaled(registry.Define<AffineChannelOp<CPUContext>>("AffineChannel"))
      .Doc("Computes x * scale + bias for each channel.")
      .BoolArg("is_learnable", false, "Has no effect on inference.")
      .Shapes([](ShapeContext& c) { CheckChannels(c, false); });

  PerChannel(registry.Define<PReluOp<CPUContext>>("PRelu"))
      .Doc("Multiplies the negative values by their channel's slope.")
      .Input("slope", "One for each channel, or one for all.")
      .Shapes([](ShapeContext& c) { CheckChannels(c, true); });

  constexpr const char* kOfTraining = "An output of training, which is refused.";
  Normalized(registry.Define<SpatialBNOp<CPUContext>>("SpatialBN"))
      .Doc(
          "Batch normalization for inference: (x - mean) / sqrt(variance + epsilon) * scale + "
          "bias for each channel.")
      .Input("mean", "Each channel's, as training left it.")
      .Input("variance", "Likewise.")
      .OptionalOutput("running mean", kOfTraining)
      .OptionalOutput("running variance", kOfTraining)
      .OptionalOutput("saved mean", kOfTraining)
      .OptionalOutput("saved variance", kOfTraining)
      .InPlace(3, 1)
      .InPlace(4, 2)
      .BoolArg("is_test", false, "Must be 1.")
      .FloatArg("momentum", 0.9F, "Has no effect on inference.")
      .IntArg("num_batches", 1, "Has no effect on inference.")
      .Shapes([](ShapeContext& c) {
        DOPPIO_ENFORCE(c.num_outputs() == 1, "it has {} outputs, but inference gives one",
                       c.num_outputs());
        NormalizeShapes(c);
      });

  Normalized(registry.Define<InstanceNormOp<CPUContext>>("InstanceNorm"))
      .Doc(
          "Normalizes each channel of each image by its own mean and variance, and then applies "
          "the scale and the bias.")
      .OptionalOutput("mean", "[N, C].")
      .OptionalOutput("inverse deviation", "1 / sqrt(variance + epsilon), as [N, C].");
});

}  // namespace
}  // namespace doppio::vision
