#pragma once

#include <algorithm>
#include <optional>

#include "doppio/operators/elementwise/broadcast.h"
#include "doppio/operators/elementwise/map_ops.h"
#include "doppio/operators/reduce/reduce_axes.h"

namespace doppio {

// The gradient of a broadcast operand: a value for each element of the result, summed over the
// dimensions along which the operand was repeated.
template <class Context>
class OperandGradient {
 public:
  // A contiguous tensor, and a shape for it that broadcasts to the result's.
  struct View {
    const Tensor& tensor;
    const Dims& shape;
  };

  // The values are the formula of `dc`, which has the result's shape, and of `others`. With no
  // formula they are `dc` itself. `aligned` is the shape in which `out` lines up with the result.
  void Plan(Tensor& out, const Dims& aligned, const Tensor& dc, std::optional<Formula> formula = {},
            std::initializer_list<View> others = {}) {
    out_ = &out;
    dc_ = &dc;
    maps_ = formula.has_value();
    sums_ = out.numel() != dc.numel();
    if (formula) {
      if (sums_) values_.Resize(dc.dtype(), dc.shape(), dc.device());
      TensorIterator::Builder builder;
      builder.keep_types().add_output(sums_ ? values_ : out, Layout::Contiguous(dc.shape()));
      builder.add_input(dc);
      for (const View& view : others)
        builder.add_input(view.tensor, Layout::Contiguous(view.shape));
      map_.Plan(*formula, builder.build());
    }
    if (sums_) {
      reducer_.Plan(Reduction::kSum, out, Dims(dc.rank() - aligned.size(), 1) + aligned,
                    maps_ ? values_ : dc);
    }
  }

  void Run(Context& context) {
    if (maps_) map_.Run();
    if (sums_) reducer_.Run(context);
    if (!maps_ && !sums_) Copy({0, dc_->numel()});
  }

  bool sums() const { return sums_; }

  // On the CPU, if there is no sum.
  void RunPart(Range range) const { maps_ ? map_.RunPart(range) : Copy(range); }

 private:
  void Copy(Range range) const {
    const int64_t size = dc_->element_size(), offset = range.begin * size;
    CopyBytes(static_cast<char*>(out_->raw_mutable_data()) + offset, out_->device(),
              static_cast<const char*>(dc_->raw_data()) + offset, dc_->device(),
              {range.size() * size});
  }

  Tensor* out_ = nullptr;
  const Tensor* dc_ = nullptr;
  bool maps_ = false;
  bool sums_ = false;
  Tensor values_;
  Map<Context> map_;
  AxisReducer reducer_;
};

enum class Arithmetic { kAdd, kSub, kMul, kDiv };

// Where a gradient operator of c = a op b finds its inputs.
struct GradientInputs {
  static constexpr GradientInputs Of(Arithmetic kind, int count) {
    // An older DivGradient takes b, c and dc, and is for an `a` of c's shape.
    if (kind == Arithmetic::kDiv && count == 3) return {.dc = 2, .a = 1, .b = 0, .c = 1};
    return {.dc = 0, .a = 1, .b = 2, .c = 3};
  }

  int dc, a, b, c;
};

template <class Context>
class BinaryGradientOp final : public Operator<Context> {
 public:
  BinaryGradientOp(Arithmetic kind, const Arguments& args) : kind_(kind), rule_(args) {}

  void Plan(const Operands& io, Context&) override {
    using namespace scalar::formulas;
    const GradientInputs at = GradientInputs::Of(kind_, io.num_inputs());
    const Tensor& dc = io.input(at.dc);
    const Tensor& a = io.input(at.a);
    const Tensor& b = io.input(at.b);
    const Dims b_shape = rule_.Align(a.shape(), b.shape());
    Tensor& da = io.output(0);
    Tensor& db = io.output(1);
    negates_ = kind_ == Arithmetic::kSub && db.numel() != dc.numel();
    if (kind_ == Arithmetic::kMul) {
      da_.Plan(da, a.shape(), dc, FormulaOf<MulFn>(), {{b, b_shape}});
      db_.Plan(db, b_shape, dc, FormulaOf<MulFn>(), {{a, a.shape()}});
    } else if (kind_ == Arithmetic::kDiv) {
      da_.Plan(da, a.shape(), dc, FormulaOf<DivFn>(), {{b, b_shape}});
      db_.Plan(db, b_shape, dc, FormulaOf<DivisorGradientFn>(),
               {{b, b_shape}, {io.input(at.c), dc.shape()}});
    } else {
      da_.Plan(da, a.shape(), dc);
      if (kind_ == Arithmetic::kSub && !negates_) {
        db_.Plan(db, b_shape, dc, FormulaOf<NegativeFn>());
      } else {
        db_.Plan(db, b_shape, dc);
      }
    }
    // There is less to negate after the sum than before it.
    if (negates_) negate_.Plan(FormulaOf<NegativeFn>(), IterateInto(db).add_input(db).build());
    da_last_ = &da == &io.input(0);
  }

  void Run(const Operands& io, Context& context) override {
    // The output that overwrites an input comes last.
    OperandGradient<Context>& first = da_last_ ? db_ : da_;
    OperandGradient<Context>& second = da_last_ ? da_ : db_;
    if constexpr (std::is_same_v<Context, CPUContext>) {
      // Taking turns on small parts, the second finds dc in the first-level cache.
      constexpr int64_t kPartBytes = 8 << 10;
      const Tensor& out = io.output(0);
      if (!first.sums() && !second.sums() && out.nbytes() > 4 * kPartBytes &&
          out.nbytes() < ElementwiseLoop::kStreamingBytes) {
        const int64_t step = kPartBytes / out.element_size();
        return ParallelFor(out.numel(), step, [&](int64_t begin, int64_t end) {
          for (; begin < end; begin += step) {
            const Range part = {begin, std::min(begin + step, end)};
            first.RunPart(part);
            second.RunPart(part);
          }
        });
      }
    }
    first.Run(context);
    second.Run(context);
    if (negates_) negate_.Run();
  }

 private:
  Arithmetic kind_;
  BroadcastRule rule_;
  bool da_last_ = false;
  bool negates_ = false;
  OperandGradient<Context> da_;
  OperandGradient<Context> db_;
  Map<Context> negate_;
};

template <class Context, Arithmetic kKind>
std::unique_ptr<Operator<Context>> MakeBinaryGradientOp(const Arguments& args) {
  return std::make_unique<BinaryGradientOp<Context>>(kKind, args);
}

}  // namespace doppio
