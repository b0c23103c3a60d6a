// The CPU's segment reduction. Threads take ranges of segments. A thread takes a window of
// positions at a time, and runs a kernel for each panel of columns over the segments in it.

#include "doppio/operators/segment/segment_reduce.h"

#include <algorithm>
#include <utility>

#include "doppio/operators/segment/panel_kernels.h"

namespace doppio::segment {
namespace {

constexpr int64_t kMaxWindow = 1024;

// Reduces some columns of the job, whose output has only those.
class RangeReducer {
 public:
  RangeReducer(const SegmentReduction& job, const PanelKernels& kernels, int64_t column,
               int64_t width)
      : job_(job), kernels_(kernels), size_(kernels.sizes), column_(column), width_(width) {
    while (size_->lanes > width) ++size_;
  }

  // Reduces all segments, on as many threads as the work is worth.
  void Run() const {
    const int64_t positions = job_.Offset(job_.segments) - job_.Offset(0);
    if (job_.segments == 1) return (*this)(0, 1);
    const int64_t rows_per_segment = positions / job_.segments + 1;
    ParallelFor(job_.segments, GrainForBytes(rows_per_segment * (width_ * 4 + 16)), *this);
  }

  void operator()(int64_t first, int64_t last) const {
    int64_t buffer[kMaxWindow + RowFetcher::kFirst];
    const int64_t range_end = job_.Offset(last);
    const bool prefetch = ShouldPrefetch(range_end - job_.Offset(first));
    bool started = false;
    while (first < last) {
      const int64_t begin = job_.Offset(first);
      const int64_t length = job_.Offset(first + 1) - begin;
      if (length > kMaxRun) {
        ReduceLongSegment(first++);
        continue;
      }
      const int64_t end = std::min(range_end, begin + Window(length));
      const int64_t* rows = IdsOf(begin, end + (prefetch ? RowFetcher::kFirst : 0), buffer);
      if (prefetch && !std::exchange(started, true)) FetchFirstRows(rows, end - begin);
      first = ReduceWindow({rows, begin, end, prefetch, 0, 0, 0, job_.OutPitch()}, first, last);
      if (first == kBadId) return ReportBadIds(begin, range_end);
    }
  }

 private:
  bool ShouldPrefetch(int64_t positions) const {
    // From the second-level cache, prefetches would only take turns from the loads.
    constexpr int64_t kCachedBytes = 256 << 10;
    return !job_.ids_rise && positions >= 4 &&
           job_.table.rows * job_.table.row_bytes > kCachedBytes;
  }

  // The ids of these positions, and 0 past the job's last. They are in `buffer`, unless the job's
  // own will do.
  const int64_t* IdsOf(int64_t begin, int64_t end, int64_t* buffer) const {
    if (job_.ids.wide && end <= job_.positions) return job_.ids.wide + begin;
    const int64_t count = std::min(end, job_.positions) - begin;
    kernels_.widen_ids(job_.ids, begin, count, buffer);
    std::fill(buffer + count, buffer + (end - begin), 0);
    return buffer;
  }

  // They come too early for the kernel's prefetches.
  void FetchFirstRows(const int64_t* rows, int64_t count) const {
    for (int64_t i = 0; i < std::min<int64_t>(count, RowFetcher::kLast); ++i) {
      if (InRange(rows[i], job_.table.rows)) PrefetchRow(job_.table, rows[i]);
    }
  }

  // All of them, as the first in the user's order may come anywhere.
  void ReportBadIds(int64_t begin, int64_t end) const {
    for (int64_t position = begin; position < end; ++position) CheckId{job_}(position);
  }

  // Rows of several panels get a short window, so that each panel finds them still in the cache.
  int64_t Window(int64_t first_length) const {
    if (!job_.offsets || width_ <= size_->lanes * size_->max_vectors) return kMaxWindow;
    return std::clamp(GrainForBytes(job_.table.row_bytes), first_length, kMaxWindow);
  }

  int64_t ReduceWindow(Panel panel, int64_t first, int64_t last) const {
    if (!job_.offsets) return size_->gather(job_, panel, first, last);
    const int64_t lanes = size_->lanes;
    for (int64_t done = 0; done < width_ && last != kBadId; done = panel.out_column + panel.width) {
      panel.out_column = std::min(done, width_ - lanes);
      panel.column = column_ + panel.out_column;
      const int64_t left = width_ - panel.out_column;
      int64_t vectors = (left + lanes - 1) >> __builtin_ctzll(lanes);
      if (vectors > size_->max_vectors) {
        vectors = CeilDiv(vectors, CeilDiv(vectors, size_->max_vectors));
        if (!size_->kernels[vectors]) vectors = size_->max_vectors;
      }
      while (!size_->kernels[vectors]) --vectors;
      panel.width = std::min(left, vectors * lanes);
      last = size_->kernels[vectors](job_, panel, first, last);
    }
    return last;
  }

  void ReduceLongSegment(int64_t segment) const {
    Dispatch(TypeList<float, double, int32_t, int64_t>{}, ComputeDataType(job_.out_dtype),
             [&]<class T>() { ReduceInPieces<T>(segment); });
  }

  // Treats equal pieces of the segment as segments, which may be long in turn. The tree that this
  // makes depends on the length alone, keeps the sum accurate, and gives every thread some work.
  template <class T>
  [[gnu::noinline]] void ReduceInPieces(int64_t segment) const {
    constexpr int64_t kMaxPieces = 16;
    constexpr int64_t kColumns = 256;
    const int64_t begin = job_.Offset(segment);
    const int64_t length = job_.Offset(segment + 1) - begin;
    const int64_t pieces = std::min(kMaxPieces, CeilDiv(length, kMaxRun));
    int64_t offsets[kMaxPieces + 1];
    for (int64_t i = 0; i <= pieces; ++i) offsets[i] = begin + length * i / pieces;

    const bool is_max = job_.reduction == Reduction::kMax;
    T partials[kMaxPieces * kColumns];
    SegmentReduction inner = job_;
    inner.reduction = is_max ? Reduction::kMax : Reduction::kSum;
    inner.segments = pieces;
    inner.offsets = offsets;
    inner.out = partials;
    inner.out_dtype = kDataTypeOf<T>;
    for (int64_t done = 0; done < width_; done += kColumns) {
      const int64_t width = std::min(kColumns, width_ - done);
      inner.out_pitch = width;
      RangeReducer(inner, kernels_, column_ + done, width).Run();
      for (int64_t c = 0; c < width; ++c) {
        T total = partials[c];
        for (int64_t i = 1; i < pieces; ++i) {
          const T next = partials[i * width + c];
          total = is_max ? scalar::Reducer<Reduction::kMax>::Combine(total, next)
                         : scalar::Reducer<Reduction::kSum>::Combine(total, next);
        }
        StoreValue(FinishSegment(job_.reduction, total, length), job_.out, job_.out_dtype,
                   segment * job_.OutPitch() + done + c);
      }
    }
  }

  const SegmentReduction& job_;
  const PanelKernels& kernels_;
  const PanelKernels::ForVectorSize* size_;
  int64_t column_;
  int64_t width_;
};

}  // namespace

void ReduceSegmentRange(const SegmentReduction& job, int64_t first, int64_t last) {
  RangeReducer(job, ChoosePanelKernels(job), 0, job.table.width)(first, last);
}

void ReduceRows(CPUContext&, const SegmentReduction& job, Scratch&) {
  RangeReducer(job, ChoosePanelKernels(job), 0, job.table.width).Run();
}

}  // namespace doppio::segment
