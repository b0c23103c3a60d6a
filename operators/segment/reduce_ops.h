#pragma once

#include "doppio/core/operator.h"
#include "doppio/operators/segment/forms.h"
#include "doppio/operators/segment/offsets.h"
#include "doppio/operators/segment/segment_reduce.h"

namespace doppio::segment {

inline constexpr char kBadIndex[] =
    "has {value} at position {position}, but there are {limit} rows";

struct ReorderIds {
  DOPPIO_HD void operator()(int64_t i) const { to[i] = from[order[i]]; }

  IntArray from;
  IntArray order;
  int64_t* to;
};

template <class T>
struct ReorderWeights {
  DOPPIO_HD void operator()(int64_t i) const { to[i] = LoadValue<T>(from, dtype, order[i]); }

  const void* from;
  DataType dtype;
  IntArray order;
  T* to;
};

// The weights as a SegmentReduction wants them: in their compute type, and in `order` if there is
// one. Most need no copy.
template <class Context>
const void* PrepareWeights(Context& context, const Tensor& weights, const int64_t* order,
                           Scratch& scratch) {
  const DataType dtype = ComputeDataType(weights.dtype());
  if (!order && dtype == weights.dtype()) return weights.raw_data();
  Dispatch(TypeList<float, double>{}, dtype, [&]<class T>() {
    ForEachIndex(context, weights.numel(), 16,
                 ReorderWeights<T>{weights.raw_data(),
                                   weights.dtype(),
                                   {.wide = order},
                                   scratch.Reserve<T>(context.device(), weights.numel())});
  });
  return scratch.data<void>();
}

// Every forward reduction of the family.
template <class Context>
class SegmentReduceOp final : public Operator<Context> {
 public:
  explicit SegmentReduceOp(const Form& form) : form_(form) {}

  void Run(const Operands& io, Context& context) override {
    ReduceSegments(context, MakeJob(io, context), partials_);
  }

  SegmentReduction MakeJob(const Operands& io, Context& context) {
    const bool gathers = form_.has(Role::kIndices);
    const Tensor& data = io.input(form_[Role::kData]);
    const Tensor& grouping = io.input(form_[Role::kSegments]);
    Tensor& out = io.output(0);
    SegmentReduction job = {
        .table = Table::Of(data, form_.code_bits),
        .reduction = form_.reduction,
        .positions = gathers ? io.input(form_[Role::kIndices]).numel() : data.size(0),
        .segments = out.size(0),
        .out = out.raw_mutable_data(),
        .out_dtype = out.dtype()};

    if (form_.grouping != Grouping::kLengths) {
      if (grouping.device().is_cpu()) {
        segments_.FromIds(context.device(), grouping, job.segments,
                          form_.grouping == Grouping::kSortedIds);
      } else if constexpr (std::is_same_v<Context, CUDAContext>) {
        segments_.FromIdsOnGpu(context, grouping, form_[Role::kSegments], job.segments);
      }
      job.offsets = segments_.offsets();
    } else if (!AllOnes(context, grouping, job.positions)) {
      segments_.FromLengths(context, grouping, form_[Role::kSegments], job.positions);
      job.offsets = segments_.offsets();
    }
    job.ids = job.origin = {.wide = segments_.order()};
    if (gathers) {
      job.ids = IntArray::Of(io.input(form_[Role::kIndices]));
      job.bad_id = context.Guard({form_[Role::kIndices], kBadIndex, job.table.rows});
      if (segments_.order()) {
        int64_t* ids = ids_.Reserve<int64_t>(context.device(), job.positions);
        ForEachIndex(context, job.positions, 24, ReorderIds{job.ids, job.origin, ids});
        job.ids = {.wide = ids};
      }
    }
    if (form_.has(Role::kWeights)) {
      job.weights =
          PrepareWeights(context, io.input(form_[Role::kWeights]), segments_.order(), weights_);
    }
    return job;
  }

 private:
  const Form& form_;
  Segments segments_;
  Scratch ids_;
  Scratch weights_;
  Scratch partials_;
};

// The internal twin of an unsorted reduction, whose ids stay on the GPU; see fused_grouping.cc.
inline std::string NameOnDevice(const Form& form) { return std::string(form.name) + "OnDevice"; }

template <class Context, int kIndex>
std::unique_ptr<Operator<Context>> MakeReduction(const Arguments&) {
  return MakeOp<SegmentReduceOp<Context>>(forms::kReductions[kIndex]);
}

template <class Context>
std::unique_ptr<Operator<Context>> MakeSparseToDense(const Arguments&) {
  return MakeOp<SegmentReduceOp<Context>>(forms::kSparseToDense);
}

}  // namespace doppio::segment
