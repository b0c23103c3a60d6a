#pragma once

#include "doppio/operators/elementwise/fold_ops.h"
#include "doppio/operators/pooled/any_device.h"
#include "doppio/operators/shape/concat.h"

namespace doppio {

inline int MergeAxis(const Arguments& args, int rank) {
  return CanonicalAxis(args.Int("cat_dim"), rank, "cat_dim");
}

template <class Context>
using MergeOp = FromAnyDevice<PartitionOp<Context, Direction::kJoin, MergeAxis>>;

template <class Context>
using SumToOneOp = FromAnyDevice<FoldOp<Context, Reduction::kSum>>;

}  // namespace doppio
