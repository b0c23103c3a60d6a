#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "doppio/core/operator.h"
#include "doppio/core/shape_context.h"
#include "doppio/operators/pooled/order.h"

namespace doppio {

inline constexpr int kOrderLists = 4;

// Builds each row of a matrix from stretches, in bytes, of the same row of others.
template <class Context>
class RowGather;

using GatherSources = std::span<const Tensor* const>;

template <>
class RowGather<CPUContext> {
 public:
  void Plan(const std::vector<Stretch>& stretches, CPUContext&);
  void Run(const std::vector<Stretch>& stretches, GatherSources sources, Tensor& out, CPUContext&);

 private:
  std::vector<uint64_t> moves_;
};

// Checks the order against a pooled input of this width, and returns the output's.
int64_t CheckFeatureOrder(ShapeContext& shapes, int64_t width, bool by_lists);

// Matrices after the lists, which only a fusion gives it, continue the rows of the first input.
template <class Context>
class PermutePooledEmbsOp final : public Operator<Context> {
 public:
  explicit PermutePooledEmbsOp(const Arguments& args)
      : order_(args), by_lists_(!args.Has("dims")) {}

  // Most often only the batch size has changed, and the kernel's tables still hold.
  void Plan(const Operands& io, Context& context) override {
    if (io.output(0).numel() == 0) return;
    by_lists_ ? FeatureOrder::FindRuns(io.input(1), io.input(2), runs_) : order_.FindRuns(runs_);
    const int64_t element = io.output(0).element_size();
    for (ColumnRun& run : runs_) run = {run.from * element, run.size * element};
    sources_.clear();
    begins_.assign(1, 0);
    for (int i = 0; i < io.num_inputs(); i += i == 0 && by_lists_ ? 1 + kOrderLists : 1) {
      sources_.push_back(&io.input(i));
      begins_.push_back(begins_.back() + io.input(i).size(1) * element);
    }
    found_.clear();
    CutRuns(runs_, begins_, 0, found_);
    if (found_ == stretches_) return;
    stretches_.clear();  // in case planning fails
    gather_.Plan(found_, context);
    stretches_ = found_;
  }

  void Run(const Operands& io, Context& context) override {
    if (io.output(0).numel() > 0) gather_.Run(stretches_, sources_, io.output(0), context);
  }

 private:
  FeatureOrder order_;
  bool by_lists_;
  std::vector<const Tensor*> sources_;
  std::vector<int64_t> begins_;
  std::vector<ColumnRun> runs_;
  std::vector<Stretch> found_;
  std::vector<Stretch> stretches_;
  RowGather<Context> gather_;
};

}  // namespace doppio
