#pragma once

#include <memory>
#include <utility>

#include "doppio/core/operator.h"
#include "doppio/operators/elementwise/map.h"

// The operators whose inputs and output all have one shape.
namespace doppio {

// Iterates over the operator's first output and all of its inputs.
TensorIterator IterateOver(const Operands& io);

template <class Context>
class MapOp : public Operator<Context> {
 public:
  explicit MapOp(const Formula& formula) : formula_(formula) {}

  void Plan(const Operands& io, Context&) override { map_.Plan(formula_, IterateOver(io)); }
  void Run(const Operands&, Context&) override { map_.Run(); }

 protected:
  Map<Context> map_;
  Formula formula_;
};

// How an operator's arguments become its formula.
using FormulaReader = Formula (*)(const Arguments&);

template <class F>
Formula Plain(const Arguments&) {
  return FormulaOf<F>();
}

inline constexpr char kAlphaArg[] = "alpha", kEpsArg[] = "eps", kScaleArg[] = "scale",
                      kValueArg[] = "value";

template <class F, const char* kName>
Formula WithFloat(const Arguments& args) {
  return FormulaOf<F>({args.Float(kName)});
}

// With no slope below 0, an output of 0 nearly always stands for a negative input.
template <class F>
Formula RectifierGradient(const Arguments& args) {
  return args.Float(kAlphaArg) == 0 ? FormulaOf<scalar::formulas::ReluGradientFn>()
                                    : WithFloat<F, kAlphaArg>(args);
}

template <class Exact, class Fast>
Formula ExactOrFast(const Arguments& args) {
  return args.Bool("fast_gelu") ? FormulaOf<Fast>() : FormulaOf<Exact>();
}

Formula ReadMod(const Arguments& args);

template <class Context, FormulaReader kRead>
std::unique_ptr<Operator<Context>> MakeMapOp(const Arguments& args) {
  return std::make_unique<MapOp<Context>>(kRead(args));
}

// Clip's arguments, with infinities for those not given.
Constants ReadBounds(const Arguments& args);
// The bounds as values of `dtype`.
Constants FitBounds(const Constants& bounds, DataType dtype);

// Clip and its gradient, which tells a clipped output by its equality to a bound.
template <class Context, class F>
class ClipOp final : public MapOp<Context> {
 public:
  explicit ClipOp(const Arguments& args)
      : MapOp<Context>(FormulaOf<F>()), bounds_(ReadBounds(args)) {}

  void Plan(const Operands& io, Context& context) override {
    this->formula_.constants = FitBounds(bounds_, io.input(0).dtype());
    MapOp<Context>::Plan(io, context);
  }

 private:
  Constants bounds_;
};

}  // namespace doppio
