// The operators that bring tensors from several devices together. Once an input is within reach,
// what is left to do is Concat's work, or Sum's.

#include "doppio/core/registry.h"
#include "doppio/operators/elementwise/schemas.h"
#include "doppio/operators/pooled/merge.h"

namespace doppio {
namespace {

void AllToOneDeviceShapes(ShapeContext& c) {
  DOPPIO_ENFORCE(c.num_inputs() == c.num_outputs(),
                 "it has {} inputs, and needs as many outputs, not {}", c.num_inputs(),
                 c.num_outputs());
  for (int i = 0; i < c.num_inputs(); ++i) c.SetOutput(i, c.dtype(i), c.shape(i));
}

void MergeShapes(ShapeContext& c) {
  c.RequireRank(0, 2);
  const int axis = MergeAxis(c.args(), 2);
  Dims merged = WithSize(c.shape(0), axis, 0);
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.RequireSameType(i, 0);
    c.RequireRank(i, 2);
    c.RequireShape(i, WithSize(merged, axis, c.shape(i)[axis]), 0);
    merged[axis] = Product(Dims{merged[axis] + c.shape(i)[axis]});
  }
  c.SetOutput(0, c.dtype(0), merged);
}

void MergeGradient(GradientBuilder& g) {
  GradientBuilder::Values inputs = {g.DY(0)};
  for (int i = 0; i < g.num_inputs(); ++i) inputs.push_back(g.X(i));
  const auto parts =
      g.Emit("SplitLike", inputs, g.num_inputs(), {{"axis", g.args().Int("cat_dim")}});
  for (int i = 0; i < g.num_inputs(); ++i) g.SetDX(i, g.SendBack(i, parts[i]));
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<PassThroughOp<CPUContext>>("AllToOneDevice")
      .Doc(
          "Brings tensors from any devices to the operator's device. One that is there already is "
          "not copied, unless it is borrowed or the net goes on to overwrite it or its output.")
      .Input("input", "A tensor of any type, on any device.", Residence::kAnywhere)
      .RepeatInputs()
      .Output("output", "The input at the same position.")
      .RepeatOutputs()
      .PassesThrough()
      .Gradient([](GradientBuilder& g) {
        for (int i = 0; i < g.num_inputs(); ++i) {
          if (g.HasDY(i)) g.SetDX(i, g.SendBack(i, g.DY(i)));
        }
      })
      .Shapes(AllToOneDeviceShapes);

  registry.Define<MergeOp<CPUContext>>("MergePooledEmbeddings")
      .Doc("Concatenates matrices from any devices on the operator's device.")
      .Input("pooled", "Matrices of any one type, whose shapes differ only along `cat_dim`.",
             Residence::kAnywhere)
      .RepeatInputs()
      .Output("merged", "The inputs, one after the other.")
      .IntArg("cat_dim", 1, "1 joins features, and 0 joins batches.")
      .Gradient(MergeGradient)
      .Shapes(MergeShapes);

  registry.Define<SumToOneOp<CPUContext>>("SumReduceToOne")
      .Doc("Adds up tensors from any devices on the operator's device, in the order of the inputs.")
      .Input("input", "Tensors of numbers, of one type and shape.", Residence::kAnywhere)
      .RepeatInputs()
      .Output("sum", "The sum, in that type and shape.")
      .InPlaceAny()
      .Gradient([](GradientBuilder& g) {
        for (int i = 0; i < g.num_inputs(); ++i) g.SetDX(i, g.SendBack(i, g.DY(0)));
      })
      .Shapes(AllAlike<NumberTypes>);
});

}  // namespace
}  // namespace doppio
