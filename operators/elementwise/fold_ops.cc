#include "doppio/operators/elementwise/fold_ops.h"

#include "doppio/operators/elementwise/makers.h"
#include "doppio/operators/elementwise/schemas.h"

namespace doppio {
namespace {

void RequireOutputs(const ShapeContext& shapes, int wanted) {
  DOPPIO_ENFORCE(shapes.num_outputs() == wanted, "it has {} outputs, but its {} inputs need {}",
                 shapes.num_outputs(), shapes.num_inputs(), wanted);
}

// Checks the pairs of values and weight from input `first` on against input 0.
void RequireWeightedTerms(const ShapeContext& shapes, int first) {
  shapes.RequireType(0, FloatTypes{});
  DOPPIO_ENFORCE((shapes.num_inputs() - first) % 2 == 0, "{} has no weight after it",
                 shapes.name(shapes.num_inputs() - 1));
  for (int i = first; i < shapes.num_inputs(); i += 2) {
    shapes.RequireSameType(i, 0);
    shapes.RequireShape(i, shapes.shape(0), 0);
    if (shapes.dtype(i + 1) != DataType::kFloat) shapes.RequireSameType(i + 1, i);
    DOPPIO_ENFORCE(shapes.numel(i + 1) == 1, "{} is {}, but must hold one value",
                   shapes.name(i + 1), shapes.shape(i + 1));
  }
}

void WeightedSumShapes(ShapeContext& shapes) {
  RequireWeightedTerms(shapes, 0);
  shapes.SetOutput(0, shapes.dtype(0), shapes.shape(0));
}

void WeightedSumGradientShapes(ShapeContext& shapes) {
  RequireWeightedTerms(shapes, 1);
  const int terms = shapes.num_inputs() / 2;
  const bool on_weights = shapes.args().Bool("grad_on_w");
  RequireOutputs(shapes, on_weights ? 2 * terms : terms);
  for (int i = 0; i < terms; ++i) {
    shapes.SetOutput(i, shapes.dtype(0), shapes.shape(0));
    if (!on_weights) continue;
    shapes.RequireSameType(2 + 2 * i, 0);
    shapes.SetOutput(terms + i, shapes.dtype(0), shapes.shape(2 + 2 * i));
  }
}

void ExtremumGradientShapes(ShapeContext& shapes) {
  RequireOutputs(shapes, shapes.num_inputs() - 2);
  RequireAllAlike(shapes, NumberTypes{});
}

template <Reduction kKind, class Types>
Schema& DefineFold(Registry& registry, std::string_view name, std::string_view doc) {
  return registry.Define<FoldOp<CPUContext, kKind>>(name)
      .Doc(doc)
      .Input("input", "One or more tensors of one type and shape.")
      .RepeatInputs()
      .Output("output", "The results, with that type and shape.")
      .InPlaceAny()
      .Shapes(AllAlike<Types>);
}

void DefineExtremumGradient(Registry& registry, std::string_view forward) {
  registry.Define<ExtremumGradientOp<CPUContext>>(Format("{}Gradient", forward))
      .Doc(Format("The gradients of {}: dy in full for each input that equals y, and otherwise 0.",
                  forward))
      .Input("forward output", "The forward operator's output y.")
      .Input("output gradient", "The gradient dy of the forward output.")
      .Input("forward input", "Each of the forward operator's inputs.")
      .RepeatInputs()
      .Output("input gradient", "The gradient of each of those.")
      .RepeatOutputs()
      .Shapes(ExtremumGradientShapes)
      .NoGradient();
}

const Registration kRegistration([](Registry& registry) {
  using enum Reduction;
  DefineFold<kSum, NumberTypes>(registry, "Sum", "Adds up its inputs, element by element.")
      .Gradient(makers::Sum);
  DefineFold<kMean, FloatTypes>(registry, "Mean", "Averages its inputs, element by element.")
      .Gradient(GradientBy("MeanGradient", "dy0", "dx0..."));
  DefineFold<kMax, NumberTypes>(
      registry, "Max", "Takes the largest of its inputs at each element, or NaN if one is NaN.")
      .Gradient(GradientBy("MaxGradient", "y0 dy0 x0...", "dx0..."));
  DefineFold<kMin, NumberTypes>(
      registry, "Min", "Takes the smallest of its inputs at each element, or NaN if one is NaN.")
      .Gradient(GradientBy("MinGradient", "y0 dy0 x0...", "dx0..."));
  DefineExtremumGradient(registry, "Max");
  DefineExtremumGradient(registry, "Min");

  registry.Define<MeanGradientOp<CPUContext>>("MeanGradient")
      .Doc("The gradients of Mean: dy divided by the number of outputs, for each of them.")
      .Input("output gradient", "The gradient dy of the forward output.")
      .Output("input gradient", "The gradient of each forward input.")
      .RepeatOutputs()
      .InPlace(0, 0)
      .Shapes(AllAlike<FloatTypes>)
      .NoGradient();

  registry.Define<WeightedSumOp<CPUContext>>("WeightedSum")
      .Doc("Computes w0 x0 + w1 x1 + ..., element by element. In place, it is a step of SGD.")
      .Input("input", "A tensor x. All have one type and shape.")
      .Input("weight", "Its weight w: one value, of the same type or float32.")
      .RepeatInputs(2)
      .Output("output", "The sum, with the type and shape of each x.")
      .BoolArg("grad_on_w", false, "Not read: a weight gets its gradient whenever that is wanted.")
      .InPlaceAny()
      .Shapes(WeightedSumShapes)
      .Gradient(makers::WeightedSum);

  registry.Define("WeightedSumGradient", MakeWeightedSumGradientOp)
      .Doc("The gradients of WeightedSum: w dy for each x, and the sum of x dy for each w.")
      .Input("output gradient", "The gradient dy of the forward output.")
      .Input("forward input", "A tensor x.")
      .Input("weight", "Its weight w.")
      .RepeatInputs(2)
      .Output("input gradient", "The gradient of each x, and then, if asked, that of each w.")
      .RepeatOutputs()
      .BoolArg("grad_on_w", false,
               "Whether the weights get gradients too. They must then have the type of x.")
      .Shapes(WeightedSumGradientShapes)
      .NoGradient();
});

}  // namespace
}  // namespace doppio
