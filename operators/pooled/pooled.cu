#include <bit>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/operators/pooled/merge.h"
#include "doppio/operators/pooled/permute.h"
#include "doppio/operators/shape/units.cuh"

namespace doppio {
namespace {

// An entry of the table has a source's number above this bit, and an offset in its row below.
constexpr int kSourceShift = 40;
// The sources travel as kernel arguments, which have room for 4 KiB.
constexpr int kSourcesInLaunch = 240;
constexpr int kRowsOfThread = 4;

template <int kSources>
struct GatherPlan {
  const int64_t* table;  // has an entry for each 2^entry_shift bytes of the output row
  int entry_shift;
  int first_source;
  char* out;
  int64_t rows;
  int64_t out_bytes;  // of a row
  struct {
    const char* data;
    int64_t row_bytes;
  } sources[kSources];
};

// A thread owns one unit of the output row, for a few rows: it looks its source up once, and has
// that many loads in flight. Neighbours write neighbouring units, however narrow the features are.
template <class Unit, int kSources>
__global__ void GatherKernel(const __grid_constant__ GatherPlan<kSources> plan, int64_t tasks) {
  const int64_t width = plan.out_bytes / sizeof(Unit);
  for (int64_t task = GlobalThread(); task < tasks; task += GlobalThreads()) {
    const int64_t group = Quotient(task, width), first = group * kRowsOfThread;
    const int64_t byte = (task - group * width) * sizeof(Unit);
    const int64_t entry = plan.table[byte >> plan.entry_shift];
    const int index = kSources == 1 ? 0 : (entry >> kSourceShift) - plan.first_source;
    if (index < 0 || index >= kSources) continue;
    const int64_t pitch = plan.sources[index].row_bytes;
    const char* from = plan.sources[index].data + first * pitch +
                       (entry & ((int64_t{1} << kSourceShift) - 1)) +
                       (byte & ((1 << plan.entry_shift) - 1));
    char* to = plan.out + first * plan.out_bytes + byte;
    Unit units[kRowsOfThread] = {};
#pragma unroll
    for (int r = 0; r < kRowsOfThread; ++r) {
      if (first + r < plan.rows) units[r] = *reinterpret_cast<const Unit*>(from + r * pitch);
    }
#pragma unroll
    for (int r = 0; r < kRowsOfThread; ++r) {
      if (first + r < plan.rows) *reinterpret_cast<Unit*>(to + r * plan.out_bytes) = units[r];
    }
  }
}

}  // namespace

template <>
class RowGather<CUDAContext> {
 public:
  void Plan(const std::vector<Stretch>& stretches, CUDAContext& context) {
    entry_bytes_ = 16;
    for (const Stretch& stretch : stretches)
      entry_bytes_ = CommonAlignment(entry_bytes_, stretch.from, stretch.size);
    std::vector<int64_t> entries;
    for (const Stretch& stretch : stretches) {
      for (int64_t at = stretch.from; at < stretch.from + stretch.size; at += entry_bytes_)
        entries.push_back(int64_t{stretch.part} << kSourceShift | at);
    }
    table_.Upload(context.device(), entries.data(), entries.size());
  }

  void Run(const std::vector<Stretch>&, GatherSources sources, Tensor& out, CUDAContext& context) {
    if (sources.size() == 1) return Gather<1>(sources, 0, out, context);
    for (int first = 0; first < std::ssize(sources); first += kSourcesInLaunch)
      Gather<kSourcesInLaunch>(sources, first, out, context);
  }

 private:
  template <int kSources>
  void Gather(GatherSources sources, int first, Tensor& out, CUDAContext& context) const {
    const int64_t rows = out.size(0);
    GatherPlan<kSources> plan = {table_.data<int64_t>(),
                                 std::countr_zero<unsigned>(entry_bytes_),
                                 first,
                                 static_cast<char*>(out.raw_mutable_data()),
                                 rows,
                                 out.nbytes() / rows,
                                 {}};
    int unit = CommonAlignment(entry_bytes_, plan.out);
    for (int i = 0; i < kSources && first + i < std::ssize(sources); ++i) {
      const Tensor& source = *sources[first + i];
      plan.sources[i] = {static_cast<const char*>(source.raw_data()), source.nbytes() / rows};
      unit = CommonAlignment(unit, plan.sources[i].data, plan.sources[i].row_bytes);
    }
    const int64_t tasks = CeilDiv(rows, kRowsOfThread) * (plan.out_bytes / unit);
    DispatchUnit(unit, [&]<class Unit>() {
      Launch(context.device(), {GridFor(tasks)}, GatherKernel<Unit, kSources>, plan, tasks);
    });
  }

  int entry_bytes_ = 16;
  Scratch table_;
};

namespace {

const Registration kRegistration([](Registry& registry) {
  using Permute = PermutePooledEmbsOp<CUDAContext>;
  registry.ImplementCuda<Permute>("PermutePooledEmbs");
  registry.ImplementCuda<Permute>("PermutePooledEmbsSplit");
  registry.ImplementCuda<FromAnyDevice<Permute>>("MergePermute");
  registry.ImplementCuda<FromAnyDevice<Permute, kOrderLists>>("MergePermuteByLists");
  registry.ImplementCuda<PassThroughOp<CUDAContext>>("AllToOneDevice");
  registry.ImplementCuda<MergeOp<CUDAContext>>("MergePooledEmbeddings");
  registry.ImplementCuda<SumToOneOp<CUDAContext>>("SumReduceToOne");
});

}  // namespace
}  // namespace doppio
