#pragma once

#include "doppio/core/context.h"
#include "doppio/operators/reduce/reducers.h"
#include "doppio/operators/segment/rows.h"

namespace doppio::segment {

// The one computation behind the family. There is a list of positions, cut into segments, and
//   out[s] = reduce(weights[p] * table[ids[p]] for p in [offsets[s], offsets[s + 1])),
// or zeros for an empty segment. With one position in each segment it is a weighted gather, which
// is what the gradients and the dequantizers are.
struct SegmentReduction {
  DOPPIO_HD int64_t Offset(int64_t segment) const { return offsets ? offsets[segment] : segment; }
  DOPPIO_HD int64_t OutPitch() const { return out_pitch ? out_pitch : table.width; }
  DOPPIO_HD void ReportId(int64_t position) const {
    bad_id.Report(origin[position], ids[position]);
  }

  Table table;
  Reduction reduction = Reduction::kSum;  // or kMean or kMax
  int64_t positions = 0;
  int64_t segments = 0;
  // Rising from 0 to `positions`; null if segment s is position s.
  const int64_t* offsets = nullptr;
  // Not yet checked.
  IntArray ids = {};
  // A hint that the rows are read from front to back, and need no prefetching.
  bool ids_rise = false;
  // Of the table's compute type; null for ones. Only for sums of floats.
  const void* weights = nullptr;
  // Where the user's input has each position, for reports.
  IntArray origin = {};
  FaultSink bad_id = {};
  // [segments, table.width], of the table's type or its compute type.
  void* out = nullptr;
  DataType out_dtype = DataType::kFloat;
  // The elements from one row of `out` to the next, if they are part of a wider matrix.
  int64_t out_pitch = 0;
};

// The kernels, for a table that is not empty.
void ReduceRows(CPUContext& context, const SegmentReduction& job, Scratch& scratch);
void ReduceRows(CUDAContext& context, const SegmentReduction& job, Scratch& scratch);

// The same for the segments [first, last), on this thread.
void ReduceSegmentRange(const SegmentReduction& job, int64_t first, int64_t last);

struct CheckId {
  DOPPIO_HD void operator()(int64_t position) const {
    if (!InRange(job.ids[position], job.table.rows)) job.ReportId(position);
  }

  SegmentReduction job;
};

template <class Context>
void ReduceSegments(Context& context, const SegmentReduction& job, Scratch& scratch) {
  if (job.table.rows > 0 && job.table.width > 0 && job.segments > 0) {
    return ReduceRows(context, job, scratch);
  }
  if (job.ids.wide || job.ids.narrow) ForEachIndex(context, job.positions, 8, CheckId{job});
  const int64_t bytes = job.segments * job.table.width * SizeOf(job.out_dtype);
  if (bytes > 0) ZeroBytes(job.out, context.device(), bytes);
}

// Calls visit.operator()<Rows, kKind>(), where a mean counts as the sum that it starts as.
template <class Visitor>
void DispatchReduction(const SegmentReduction& job, const Visitor& visit) {
  DispatchRows(job.table, [&]<class Rows>() {
    if constexpr (!Rows::kQuantized) {
      if (job.reduction == Reduction::kMax) {
        return visit.template operator()<Rows, Reduction::kMax>();
      }
    }
    visit.template operator()<Rows, Reduction::kSum>();
  });
}

// The result for a segment of `count` rows that combine to `total`.
template <class T>
DOPPIO_HD T FinishSegment(Reduction reduction, T total, int64_t count) {
  if (count == 0) return 0;
  if (reduction != Reduction::kMean) return total;
  return scalar::Reducer<Reduction::kMean>::Finish(total, static_cast<T>(count));
}

// The most values that are added up one after another. Longer sums are made of such runs, so that
// their error does not grow with their length.
inline constexpr int64_t kMaxRun = 256;

}  // namespace doppio::segment
