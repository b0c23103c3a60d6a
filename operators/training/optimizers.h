#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/training/map.h"

// The optimizers and ScatterWeightedSum.
namespace doppio::training {

// An optimizer's formula, from its arguments.
template <class Formula>
Formula ParseFormula(const Arguments& args);
template <>
MomentumSgd ParseFormula(const Arguments& args);
template <>
Adagrad ParseFormula(const Arguments& args);
template <>
RowWiseAdagrad ParseFormula(const Arguments& args);
template <>
Adam ParseFormula(const Arguments& args);

// Brings a formula up to date with the operator's host inputs.
inline void Replan(const auto& /*formula*/, const Operands&) {}
void Replan(Adam& formula, const Operands& io);

// The operands of an optimizer, whose inputs are those of its formula and a learning rate.
MapOperands BindDense(const Operands& io, int inputs, int rate);

// The operands of a formula on the rows that the input `ids` names. The operator's first `states`
// outputs are updated, and `terms` is the input with a row for each id.
MapOperands BindSparse(const Operands& io, int states, int ids, int terms);

// A table that is not updated in place starts as a copy.
void CopyTables(const Operands& io, int count);

template <class Context, class Formula>
class DenseOptimizerOp final : public Operator<Context> {
 public:
  explicit DenseOptimizerOp(const Arguments& args) : formula_(ParseFormula<Formula>(args)) {}

  void Plan(const Operands& io, Context&) override { Replan(formula_, io); }

  void Run(const Operands& io, Context& context) override {
    constexpr int kRate = std::is_same_v<Formula, MomentumSgd> ? 2 : Formula::kInputs;
    MapOperands operands = BindDense(io, Formula::kInputs, kRate);
    operands.rate = Scalar::Of(io.input(kRate), context.device(), rate_);
    Map(context, formula_, operands);
  }

 private:
  Formula formula_;
  Scratch rate_;
};

// The inputs are the tables, the ids, the gradient and the learning rate.
template <class Context, class Formula>
class SparseOptimizerOp final : public Operator<Context> {
 public:
  explicit SparseOptimizerOp(const Arguments& args) : formula_(ParseFormula<Formula>(args)) {}

  void Plan(const Operands& io, Context&) override { Replan(formula_, io); }

  void Run(const Operands& io, Context& context) override {
    constexpr bool kRowWise = std::is_same_v<Formula, RowWiseAdagrad>;
    constexpr int kIds = Formula::kStates + kRowWise;
    CopyTables(io, kIds);
    updater_.SetIds(context, io, kIds, io.input(0).size(0));
    MapOperands operands = BindSparse(io, Formula::kStates, kIds, kIds + 1);
    operands.rate = Scalar::Of(io.input(kIds + 2), context.device(), rate_);
    if (kRowWise) operands.row_moments = io.output(1).raw_mutable_data();
    if (io.num_outputs() > kIds) operands.out[kIds] = io.output(kIds).raw_mutable_data();
    updater_.Run(context, formula_, operands);
  }

 private:
  Formula formula_;
  RowUpdater updater_;
  Scratch rate_;
};

template <class Context>
class ScatterWeightedSumOp final : public Operator<Context> {
 public:
  void Run(const Operands& io, Context& context) override {
    constexpr int kIds = 2;
    CopyTables(io, 1);
    updater_.SetIds(context, io, kIds, io.input(0).size(0));
    MapOperands operands = BindSparse(io, 1, kIds, 0);
    operands.rate = Scalar::Of(io.input(1), context.device(), rate_);
    if (operands.rate.data || operands.rate.value != 1) updater_.Run(context, Scale{}, operands);
    for (int i = kIds + 1; i < io.num_inputs(); i += 2) {
      operands.in[1] = io.input(i).raw_data();
      operands.rate = Scalar::Of(io.input(i + 1), context.device(), rate_);
      updater_.Run(context, AddScaled{}, operands);
    }
  }

 private:
  RowUpdater updater_;
  Scratch rate_;
};

}  // namespace doppio::training
