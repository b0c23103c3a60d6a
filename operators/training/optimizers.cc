#include "doppio/operators/training/optimizers.h"

#include <cmath>

#include "doppio/core/registry.h"
#include "doppio/operators/training/checks.h"

namespace doppio::training {

template <>
MomentumSgd ParseFormula(const Arguments& args) {
  return {{}, args.Float("momentum"), args.Bool("nesterov")};
}

template <>
Adagrad ParseFormula(const Arguments& args) {
  return {{}, args.Float("epsilon"), args.Float("decay"), args.Float("weight_decay")};
}

template <>
RowWiseAdagrad ParseFormula(const Arguments& args) {
  return {{}, args.Float("epsilon"), args.Float("weight_decay")};
}

template <>
Adam ParseFormula(const Arguments& args) {
  for (const char* name : {"beta1", "beta2"}) {
    const float beta = args.Float(name);
    DOPPIO_ENFORCE(beta >= 0 && beta < 1, "{} is {}, but must be at least 0 and below 1", name,
                   beta);
  }
  return {{}, args.Float("beta1"), args.Float("beta2"), args.Float("epsilon"), 1};
}

void Replan(Adam& formula, const Operands& io) {
  const double steps = 1.0 + *io.input(io.num_inputs() - 1).data<int64_t>();
  formula.correction =
      std::sqrt(1 - std::pow(formula.beta2, steps)) / (1 - std::pow(formula.beta1, steps));
}

MapOperands BindDense(const Operands& io, int inputs, int rate) {
  MapOperands operands = {io.input(0).dtype(), 1, io.input(0).numel()};
  for (int k = 0; k < inputs; ++k) operands.in[k] = io.input(k + (k >= rate)).raw_data();
  for (int k = 0; k < io.num_outputs(); ++k) operands.out[k] = io.output(k).raw_mutable_data();
  return operands;
}

MapOperands BindSparse(const Operands& io, int states, int ids, int terms) {
  const Tensor& table = io.input(0);
  MapOperands operands = {table.dtype(), io.input(ids).numel(),
                          Product(table.shape(), 1, table.rank())};
  for (int k = 0; k < states; ++k)
    operands.in[k] = operands.out[k] = io.output(k).raw_mutable_data();
  operands.in[states] = io.input(terms).raw_data();
  return operands;
}

void CopyTables(const Operands& io, int count) {
  for (int k = 0; k < count; ++k) {
    const Tensor& from = io.input(k);
    Tensor& to = io.output(k);
    CopyBytes(to.raw_mutable_data(), to.device(), from.raw_data(), from.device(), {from.nbytes()});
  }
}

namespace {

// The first `count` inputs have the parameter's type and size, and the outputs follow them.
void InferStates(ShapeContext& shapes, int count) {
  shapes.RequireType(0, FloatTypes{});
  for (int i = 0; i < count; ++i) {
    RequireValues(shapes, i, shapes.numel(0), 0);
    SetOutputLike(shapes, i, i);
  }
}

// Checks the learning rate, and the counter after it if there is one.
void RequireSchedule(const ShapeContext& shapes, int rate) {
  RequireOneValue(shapes, rate, FloatTypes{});
  if (rate + 1 < shapes.num_inputs()) RequireCounter(shapes, rate + 1);
}

void RequireIds(const ShapeContext& shapes, int ids) {
  shapes.RequireRank(0, 1, kMaxRank);
  shapes.RequireType(ids, IndexTypes{});
}

void RequireRowForEachId(const ShapeContext& shapes, int i, int ids) {
  shapes.RequireSameType(i, 0);
  const int64_t width = Product(shapes.shape(0), 1, shapes.rank(0));
  DOPPIO_ENFORCE(shapes.numel(i) == Product(Dims{shapes.numel(ids), width}),
                 "{} is {}, but {} is {} and {} is {}, which need [{}, {}]", shapes.name(i),
                 shapes.shape(i), shapes.name(0), shapes.shape(0), shapes.name(ids),
                 shapes.shape(ids), shapes.numel(ids), width);
}

void InferMomentum(ShapeContext& shapes) {
  InferStates(shapes, 2);
  RequireOneValue(shapes, 2, FloatTypes{});
  RequireValues(shapes, 3, shapes.numel(0), 0);
  SetOutputLike(shapes, 2, 3);
}

template <int kStates>
void InferDense(ShapeContext& shapes) {
  InferStates(shapes, kStates);
  RequireValues(shapes, kStates, shapes.numel(0), 0);
  RequireSchedule(shapes, kStates + 1);
  for (int i = kStates; i < shapes.num_outputs(); ++i) SetOutputLike(shapes, i, kStates);
}

template <int kIds, bool kRowWise = false>
void InferSparse(ShapeContext& shapes) {
  RequireIds(shapes, kIds);
  InferStates(shapes, kIds - kRowWise);
  if (kRowWise) {
    RequireValues(shapes, 1, shapes.shape(0)[0], 0);
    SetOutputLike(shapes, 1, 1);
  }
  RequireRowForEachId(shapes, kIds + 1, kIds);
  RequireSchedule(shapes, kIds + 2);
  SetOutputLike(shapes, kIds, kIds + 1);
}

void InferScatter(ShapeContext& shapes) {
  DOPPIO_ENFORCE(shapes.num_inputs() % 2 == 1, "{} has no weight after it",
                 shapes.name(shapes.num_inputs() - 1));
  RequireIds(shapes, 2);
  InferStates(shapes, 1);
  RequireOneValue(shapes, 1, FloatTypes{});
  for (int i = 3; i < shapes.num_inputs(); i += 2) {
    RequireRowForEachId(shapes, i, 2);
    RequireOneValue(shapes, i + 1, FloatTypes{});
  }
}

// Adds an input, and the output at the same position that holds its new value.
void AddState(Schema& schema, std::string_view name, std::string_view doc) {
  const int position = schema.outputs().list.size();
  schema.Input(name, doc).Output(name, "Its new value.").InPlace(position, position);
}

// Adds the inputs from the gradient to the learning rate, after the ids if `sparse`.
void AddStep(Schema& schema, bool sparse) {
  if (sparse) {
    schema
        .Input(
            "indices",
            "The int32 or int64 rows to update. A repeated row is updated again, in order. If one "
            "is out of range, nothing changes.")
        .Input("gradient", "A row for each index.");
  } else {
    schema.Input("gradient", "As many values as the parameter has.");
  }
  schema
      .Input("learning rate", "One value. The step is added, so it is negative for descent.",
             Residence::kAnywhere)
      .FloatArg("epsilon", 1e-5F, "Added to the square root of the moment.");
}

Schema& DescribeAdagrad(Schema& schema, bool sparse, std::string_view moment) {
  AddState(schema, "parameter", "Floating-point values.");
  AddState(schema, "moment", moment);
  AddStep(schema, sparse);
  return schema.FloatArg("weight_decay", 0, "This much of the parameter is added to the gradient.")
      .NoGradient();
}

Schema& DescribeAdam(Schema& schema, bool sparse) {
  AddState(schema, "parameter", "Floating-point values.");
  AddState(schema, "first moment", "The running mean of the gradient, for each parameter value.");
  AddState(schema, "second moment", "The running mean of its square.");
  AddStep(schema, sparse);
  return schema.Input("iteration", "One int64: the number of earlier steps.", Residence::kHost)
      .OptionalOutput("step", "What was added, over the learning rate, in the gradient's shape.")
      .FloatArg("beta1", 0.9F, "What a step keeps of the first moment.")
      .FloatArg("beta2", 0.999F, "What a step keeps of the second moment.")
      .NoGradient();
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<DenseOptimizerOp<CPUContext, MomentumSgd>>("MomentumSGDUpdate")
      .Doc(
          "One step of gradient descent with momentum: the velocity becomes "
          "`momentum * velocity + rate * gradient`, and is subtracted from the parameter.")
      .Input("gradient", "Floating-point values.")
      .Input("velocity", "As many values.")
      .Input("learning rate", "One value, which is positive for descent.", Residence::kAnywhere)
      .Input("parameter", "As many values as the gradient has.")
      .Output("step", "What was subtracted from the parameter.")
      .Output("velocity", "Its new value.")
      .Output("parameter", "Its new value.")
      .FloatArg("momentum", 0, "What a step keeps of the velocity.")
      .BoolArg("nesterov", false, "Subtracts `momentum * new velocity + rate * gradient` instead.")
      .InPlace(0, 0)
      .InPlace(1, 1)
      .InPlace(3, 2)
      .Shapes(InferMomentum)
      .NoGradient();

  const char* const squares = "The sum of squared gradients, for each parameter value.";
  const char* const decay = "What a step keeps of the moment.";
  DescribeAdagrad(registry.Define<DenseOptimizerOp<CPUContext, Adagrad>>("Adagrad"), false, squares)
      .Doc(
          "One step of Adagrad: adds the squared gradient to the moment, and then "
          "`rate * gradient / (sqrt(moment) + epsilon)` to the parameter.")
      .OptionalOutput("effective rate", "`rate / (sqrt(moment) + epsilon)`.")
      .OptionalOutput("update", "What was added to the parameter.")
      .FloatArg("decay", 1, decay)
      .Shapes(InferDense<2>);

  DescribeAdagrad(registry.Define<SparseOptimizerOp<CPUContext, Adagrad>>("SparseAdagrad"), true,
                  squares)
      .Doc("Adagrad on some rows of a table. In place, it touches no other row.")
      .FloatArg("decay", 1, decay)
      .Shapes(InferSparse<2>);

  DescribeAdagrad(
      registry.Define<SparseOptimizerOp<CPUContext, RowWiseAdagrad>>("RowWiseSparseAdagrad"), true,
      "One value for each row of the parameter.")
      .Doc(
          "SparseAdagrad with one moment for a whole row, which grows by the mean square of the "
          "row's gradient.")
      .UnsupportedArg("counter_halflife", "Scales the weight decay by a counter for each row.", -1)
      .Shapes(InferSparse<2, true>);

  DescribeAdam(registry.Define<DenseOptimizerOp<CPUContext, Adam>>("Adam"), false)
      .Doc(
          "One step of Adam: updates both moments, and adds `rate * c * first / (sqrt(second) + "
          "epsilon)` to the parameter, where `c = sqrt(1 - beta2^t) / (1 - beta1^t)` and "
          "`t = iteration + 1`.")
      .Shapes(InferDense<3>);

  DescribeAdam(registry.Define<SparseOptimizerOp<CPUContext, Adam>>("SparseAdam"), true)
      .Doc("Adam on some rows of a table. The moments of the other rows do not decay.")
      .UnsupportedArg("enableRAdam", "Rectifies the variance of the early steps.", 0)
      .Shapes(InferSparse<3>);

  registry.Define<ScatterWeightedSumOp<CPUContext>>("ScatterWeightedSum")
      .Doc(
          "Scales some rows of a table, and then adds weighted slices to them: sparse gradient "
          "descent. In place, it touches no other row.")
      .Input("table", "Floating-point values.")
      .Input("weight", "One value. A row is multiplied by it once for each time that it is named.",
             Residence::kAnywhere)
      .Input(
          "indices",
          "The int32 or int64 rows to update. The slices of a repeated row add up. If one is out "
          "of range, nothing changes.")
      .OptionalInput("slices", "A row for each index.")
      .OptionalInput("weight", "One value, which multiplies the slices before it.",
                     Residence::kAnywhere)
      .RepeatInputs(2)
      .Output("table", "Its new value.")
      .InPlace(0, 0)
      .Shapes(InferScatter)
      .NoGradient();
});

}  // namespace
}  // namespace doppio::training
