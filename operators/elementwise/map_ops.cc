#include "doppio/operators/elementwise/map_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "doppio/operators/elementwise/makers.h"
#include "doppio/operators/elementwise/schemas.h"

namespace doppio {

using namespace scalar::formulas;

TensorIterator IterateOver(const Operands& io) {
  TensorIterator::Builder builder = IterateInto(io.output(0));
  for (int i = 0; i < io.num_inputs(); ++i) builder.add_input(io.input(i));
  return builder.build();
}

Formula ReadMod(const Arguments& args) {
  const int64_t divisor = args.Int("divisor");
  return FormulaOf<ModFn>({.whole = divisor},
                          {.whole = args.Bool("sign_follow_divisor") ? divisor : 0});
}

Constants ReadBounds(const Arguments& args) {
  const auto read = [&](const char* name, double none, double (*round)(double)) -> Constant {
    if (args.IsInt(name)) return {static_cast<double>(args.Int(name)), args.Int(name)};
    const double bound = args.Has(name) ? args.Float(name) : none;
    DOPPIO_ENFORCE(!std::isnan(bound), "the argument \"{}\" is NaN, but must be a number", name);
    return {bound, Convert<int64_t>(round(bound))};
  };
  return {read("min", -HUGE_VAL, std::ceil), read("max", HUGE_VAL, std::floor)};
}

Constants FitBounds(const Constants& bounds, DataType dtype) {
  Constants fitted = bounds;
  Dispatch(NumberTypes{}, dtype, [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    for (Constant* bound : {&fitted.alpha, &fitted.beta}) {
      if constexpr (std::is_integral_v<T>) {
        bound->whole = std::clamp<int64_t>(bound->whole, Limits::min(), Limits::max());
      } else {
        bound->real = Convert<double>(Convert<T>(bound->real));
      }
    }
  });
  return fitted;
}

void RequireAllAlike(ShapeContext& shapes, TypeSet allowed) {
  shapes.RequireType(0, allowed);
  for (int i = 1; i < shapes.num_inputs(); ++i) {
    shapes.RequireSameType(i, 0);
    shapes.RequireShape(i, shapes.shape(0), 0);
  }
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    shapes.SetOutput(i, shapes.dtype(0), shapes.shape(0));
  }
}

Schema& DescribeUnary(Schema& schema, Schema::ShapeFunction shapes, std::string_view doc) {
  return schema.Doc(doc)
      .Input("input", "The values x, in any shape.")
      .Output("output", "The results y, with the input's type and shape.")
      .InPlace(0, 0)
      .Shapes(shapes);
}

Schema& DescribeGradient(Schema& schema, Schema::ShapeFunction shapes, std::string_view inputs,
                         std::string_view doc) {
  for (const char input : inputs) {
    if (input == 'x') schema.Input("forward input", "The forward operator's input x.");
    if (input == 'y') schema.Input("forward output", "The forward operator's output y.");
    if (input == 'd') schema.Input("output gradient", "The gradient dy of the forward output.");
  }
  return schema.Doc(doc)
      .Output("input gradient", "The gradient of x. All tensors have one type and shape.")
      .InPlaceAny()
      .Shapes(shapes)
      .NoGradient();
}

namespace {

void ModShapes(ShapeContext& shapes) {
  RequireAllAlike(shapes, IndexTypes{});
  const int64_t divisor = shapes.args().Int("divisor");
  DOPPIO_ENFORCE(divisor != 0, "the argument \"divisor\" is 0, and nothing can be divided by that");
  DOPPIO_ENFORCE(shapes.dtype(0) == DataType::kInt64 || std::in_range<int32_t>(divisor),
                 "the argument \"divisor\" is {}, but {} is int32 and needs one in that range",
                 divisor, shapes.name(0));
}

void AddBounds(Schema& schema) {
  schema.OptionalArg("min", ArgType::kNumber, "The lower bound; by default there is none.")
      .OptionalArg("max", ArgType::kNumber, "The upper bound; by default there is none.");
}

const Registration kRegistration([](Registry& registry) {
  DefineUnary<NegativeFn>(registry, "Negative", "Computes -x.")
      .Gradient(GradientBy("Negative", "dy0"));
  DefineUnary<AbsFn>(registry, "Abs", "Computes |x|.")
      .Gradient(GradientBy("AbsGradient", "x0 dy0"));
  DefineGradient<AbsGradientFn>(registry, "AbsGradient", "xd",
                                "The gradient of Abs: dy with the sign of x, and 0 where x is 0.");
  DefineUnary<SignFn>(registry, "Sign",
                      "Gives 1 where x is positive, -1 where it is negative, and otherwise 0.")
      .StopsGradient();
  DefineUnary<ScaleFn, WithFloat<ScaleFn, kScaleArg>>(registry, "Scale",
                                                      "Multiplies x by a constant.")
      .FloatArg(kScaleArg, 1, "The factor.")
      .Gradient(GradientBy("Scale", "dy0"));
  DefineUnary<SqrFn>(registry, "Sqr", "Computes the square of x.").Gradient(makers::Sqr);
  DefineUnary<SqrtFn>(registry, "Sqrt", "Computes the square root of x.").Gradient(makers::Sqrt);
  DefineUnary<RsqrtFn>(registry, "Rsqrt", "Computes 1 / sqrt(x).")
      .Gradient(GradientBy("RsqrtGradient", "dy0 y0"));
  DefineGradient<RsqrtGradientFn>(registry, "RsqrtGradient", "dy",
                                  "The gradient of Rsqrt: -dy y^3 / 2.");
  DefineUnary<ExpFn>(registry, "Exp", "Computes e^x.").Gradient(makers::Exp);
  DefineUnary<LogFn>(registry, "Log", "Computes the natural logarithm of x.").Gradient(makers::Log);
  DefineUnary<NotFn>(registry, "Not", "Negates each bool.").StopsGradient();
  DefineUnary<ReplaceNaNFn, WithFloat<ReplaceNaNFn, kValueArg>>(
      registry, "ReplaceNaN", "Replaces each NaN with a constant.")
      .FloatArg(kValueArg, 0, "What takes the place of NaN.")
      .Gradient(makers::ReplaceNaN);

  DefineUnary<ModFn, ReadMod>(registry, "Mod",
                              "Computes the remainder of each integer, divided by a constant.")
      .RequiredArg("divisor", ArgType::kInt, "Any value of the input's type but 0.")
      .BoolArg("sign_follow_divisor", false,
               "Whether a remainder has the divisor's sign, as in Python, or that of x, as in C.")
      .Shapes(ModShapes)
      .StopsGradient();

  AddBounds(
      DescribeUnary(
          registry.Define<ClipOp<CPUContext, ClipFn>>("Clip"), AllAlike<ClipFn::Types>,
          "Limits x to [min, max]. NaN stays NaN. For integers, the bounds are rounded inward.")
          .Gradient(GradientBy("ClipGradient", "y0 dy0")));
  AddBounds(DescribeGradient(
      registry.Define<ClipOp<CPUContext, ClipGradientFn>>("ClipGradient"),
      AllAlike<ClipGradientFn::Types>, "yd",
      "The gradient of Clip: dy where y lies strictly between the bounds, and otherwise 0."));

  DescribeUnary(registry.Define<PassThroughOp<CPUContext>>("StopGradient"), AllAlike<AllTypes>,
                "Passes x on unchanged. No gradient flows back through it.")
      .PassesThrough()
      .StopsGradient();
});

}  // namespace
}  // namespace doppio
