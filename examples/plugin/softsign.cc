#include "softsign.h"

#include "doppio/core/registry.h"

namespace example {
namespace {

// The slope is 1 / (1 + |x|)^2.
void SoftsignGradient(doppio::GradientBuilder& g) {
  const auto ones = g.Op("FillLike", {g.X(0)}, {{"value", 1.0F}});
  const auto denominator = g.Op("Add", {ones, g.Op("Abs", {g.X(0)})});
  g.SetDX(0, g.Op("Div", {g.DY(0), g.Op("Sqr", {denominator})}));
}

const doppio::Registration kRegistration([](doppio::Registry& registry) {
  registry.Define<SoftsignOp<doppio::CPUContext>>("Softsign")
      .Doc("Computes x / (1 + |x|) for each element.")
      .Input("input", "A tensor of floats.")
      .Output("output", "The results, in the input's type and shape.")
      .InPlace(0, 0)
      .Gradient(SoftsignGradient)
      .Shapes([](doppio::ShapeContext& c) {
        c.RequireType(0, doppio::FloatTypes{});
        c.SetOutput(0, c.dtype(0), c.shape(0));
      });
});

}  // namespace
}  // namespace example
