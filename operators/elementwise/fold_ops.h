#pragma once

#include <vector>

#include "doppio/operators/elementwise/binary_gradients.h"
#include "doppio/operators/elementwise/fold.h"

// The operators of any number of inputs, and their gradients.
namespace doppio {

template <class Context, Reduction kKind>
class FoldOp final : public Operator<Context> {
 public:
  void Run(const Operands& io, Context& context) override {
    fold_.Clear();
    for (int i = 0; i < io.num_inputs(); ++i) fold_.Add(io.input(i));
    fold_.Run(io.output(0), context);
  }

 private:
  Fold fold_{kKind};
};

template <class Context>
class WeightedSumOp final : public Operator<Context> {
 public:
  void Run(const Operands& io, Context& context) override {
    fold_.Clear();
    for (int i = 0; i < io.num_inputs(); i += 2) fold_.Add(io.input(i), &io.input(i + 1));
    fold_.Run(io.output(0), context);
  }

 private:
  Fold fold_;
};

// For a GPU.
template <class Context>
class WeightedSumGradientOp final : public Operator<Context> {
 public:
  void Plan(const Operands& io, Context&) override {
    const int terms = io.num_inputs() / 2;
    weight_gradients_.resize(io.num_outputs() - terms);
    for (int i = 0; i < std::ssize(weight_gradients_); ++i) {
      const Tensor& x = io.input(1 + 2 * i);
      weight_gradients_[i].Plan(io.output(terms + i), {}, io.input(0),
                                FormulaOf<scalar::formulas::MulFn>(), {{x, x.shape()}});
    }
  }

  void Run(const Operands& io, Context& context) override {
    for (OperandGradient<Context>& gradient : weight_gradients_) gradient.Run(context);
    for (int i = 0; i < io.num_inputs() / 2; ++i) {
      fold_.Clear();
      fold_.Add(io.input(0), &io.input(2 + 2 * i));
      fold_.Run(io.output(i), context);
    }
  }

 private:
  Fold fold_;
  std::vector<OperandGradient<Context>> weight_gradients_;
};

// The CPU's, which reads dy once.
std::unique_ptr<Operator<CPUContext>> MakeWeightedSumGradientOp(const Arguments&);

// An operator with one Map for each output.
template <class Context>
class MapEachOp : public Operator<Context> {
 public:
  void Run(const Operands&, Context&) final {
    // Backward, as only the first output may overwrite an input.
    for (auto map = maps_.rbegin(); map != maps_.rend(); ++map) map->Run();
  }

 protected:
  std::vector<Map<Context>> maps_;
};

template <class Context>
class MeanGradientOp final : public MapEachOp<Context> {
 public:
  void Plan(const Operands& io, Context&) override {
    this->maps_.resize(io.num_outputs());
    for (int i = 0; i < io.num_outputs(); ++i) {
      this->maps_[i].Plan(FormulaOf<scalar::formulas::ScaleFn>({1.0 / io.num_outputs()}),
                          IterateInto(io.output(i)).add_input(io.input(0)).build());
    }
  }
};

// The gradient of Max and of Min.
template <class Context>
class ExtremumGradientOp final : public MapEachOp<Context> {
 public:
  void Plan(const Operands& io, Context&) override {
    this->maps_.resize(io.num_outputs());
    for (int i = 0; i < io.num_outputs(); ++i) {
      TensorIterator::Builder builder = IterateInto(io.output(i));
      builder.add_input(io.input(0)).add_input(io.input(1)).add_input(io.input(2 + i));
      this->maps_[i].Plan(FormulaOf<scalar::formulas::ExtremumGradientFn>(), builder.build());
    }
  }
};

}  // namespace doppio
