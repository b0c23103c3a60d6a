// TableLookups on a GPU: one launch for all tables of a format, which finds the offsets too. All
// that it knows of them travels as its arguments, so nothing is uploaded when id counts change.

#include "doppio/core/registry.h"
#include "doppio/operators/segment/offsets.cuh"
#include "doppio/operators/segment/teams.cuh"

// After the CUDA overloads that its templates call.
#include "doppio/operators/segment/table_lookups.h"

namespace doppio::segment {
namespace {

// Each block adds up the lengths before its own segments, which is cheap while those are few.
constexpr int64_t kMaxSegments = 1 << 14;

// One stretch. Its fields are narrow, as a kernel's arguments have room for 4 KiB.
struct Lookup {
  const uint8_t* data;
  const void* ids;
  const void* lengths;  // null for a matrix of floats that is only copied
  const float* weights;
  float* out;
  uint32_t rows;
  uint32_t positions;
  uint32_t row_bytes;
  uint32_t out_pitch;
  uint16_t width;
  uint16_t segments;
  uint16_t span : 9;  // the segments of one block
  uint16_t wide_ids : 1;
  uint16_t wide_lengths : 1;
  uint16_t is_mean : 1;
  uint16_t is_packed : 1;
  uint8_t column_lanes;
  uint8_t row_lanes;
};

struct Lookups {
  static constexpr int kMax = 63;

  FaultSink sink;
  Lookup at[kMax];
};

__device__ IntArray IntsAt(const void* data, bool wide) {
  return {wide ? static_cast<const int64_t*>(data) : nullptr,
          wide ? nullptr : static_cast<const int32_t*>(data)};
}

// Leaves the offsets of the block's `count` segments, and their end, in shared memory.
__device__ const int64_t* FindOffsets(const Lookup& lookup, FaultSink sink, int first, int count) {
  const IntArray lengths = IntsAt(lookup.lengths, lookup.wide_lengths);
  const int64_t positions = lookup.positions;
  // A length that is cut to more than the positions still spoils the total.
  const auto bounded = [=](int64_t n) { return n < 0 ? 0 : n > positions ? positions + 1 : n; };
  const int thread = threadIdx.x;
  const int64_t own = thread < count ? lengths[first + thread] : 0;
  int64_t earlier = 0;
#pragma unroll 4
  for (int i = thread; i < first; i += kBlockSize) earlier += bounded(lengths[i]);
  if (first > 0) earlier = BlockScan(earlier).total;
  const int64_t begin = earlier + BlockScan(bounded(own)).before, end = begin + bounded(own);
  if (own < 0 || (thread == count - 1 && first + count == lookup.segments && end != positions))
    sink.Report(first + thread, own);
  int64_t* offsets = SharedMemory<int64_t>() + kWarps;
  if (thread == 0) offsets[0] = begin < positions ? begin : positions;
  offsets[thread + 1] = end < positions ? end : positions;
  __syncthreads();
  return offsets;
}

template <class Rows, int kSize>
__device__ void ReduceSpan(const Lookup& lookup, FaultSink sink, const int64_t* offsets, int count,
                           float* out) {
  SegmentReduction job;
  job.table = {lookup.data, lookup.rows, lookup.width, lookup.row_bytes};
  job.ids = IntsAt(lookup.ids, lookup.wide_ids);
  job.weights = lookup.weights;
  job.bad_id = sink;
  const Teams teams = {lookup.column_lanes, lookup.row_lanes, 0, 1, nullptr};
  const int lane = threadIdx.x % teams.lanes(), row_lane = lane / teams.column_lanes;
  const int tiles = CeilDiv(lookup.width / kSize, teams.column_lanes);
  for (int turn = 0; turn < count * tiles; turn += kBlockSize / teams.lanes()) {
    const int item = turn + threadIdx.x / teams.lanes(), segment = item / tiles;
    const int column = (item % tiles * teams.column_lanes + lane % teams.column_lanes) * kSize;
    const bool active = segment < count && column < lookup.width;
    const int64_t begin = active ? offsets[segment] : 0, end = active ? offsets[segment + 1] : 0;
    float values[kSize];
    ReduceOnTeam<Rows, Reduction::kSum>(job, teams, row_lane, begin, end, column, values);
    if (!active || row_lane > 0) continue;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      values[i] = FinishSegment(lookup.is_mean ? Reduction::kMean : Reduction::kSum, values[i],
                                end - begin);
    }
    StorePacket<float>(values, out, int64_t{segment} * lookup.out_pitch + column);
  }
}

template <int kSize>
__device__ void CopySpan(const Lookup& lookup, int first, int count, float* out) {
  const int packets = lookup.width / kSize;
  for (int i = threadIdx.x; i < count * packets; i += kBlockSize) {
    const int64_t row = i / packets, column = i % packets;
    const Packet<float, kSize> packet = reinterpret_cast<const Packet<float, kSize>*>(
        lookup.data + (first + row) * lookup.row_bytes)[column];
    StorePacket<float>(packet.at, out, row * lookup.out_pitch + column * kSize);
  }
}

// The grid has a row of blocks for each stretch. A block takes a span of its segments.
template <class Rows>
__global__ void __launch_bounds__(kBlockSize, 2)
    LookupsKernel(const __grid_constant__ Lookups all) {
  const Lookup& lookup = all.at[blockIdx.y];
  const int first = blockIdx.x * lookup.span, left = lookup.segments - first;
  const int count = left < lookup.span ? left : lookup.span;
  if (count <= 0) return;  // the whole block, as below
  float* out = lookup.out + int64_t{first} * lookup.out_pitch;
  if (!lookup.lengths) {
    return lookup.is_packed ? CopySpan<4>(lookup, first, count, out)
                            : CopySpan<1>(lookup, first, count, out);
  }
  const int64_t* offsets = FindOffsets(lookup, all.sink, first, count);
  lookup.is_packed ? ReduceSpan<Rows, kPacketSize<Rows>>(lookup, all.sink, offsets, count, out)
                   : ReduceSpan<Rows, 1>(lookup, all.sink, offsets, count, out);
}

using Kernel = void (*)(Lookups);

class TableLookupsOp final : public TableLookupsBase<CUDAContext> {
 public:
  using TableLookupsBase::TableLookupsBase;

  void Run(const Operands& io, CUDAContext& context) override {
    pending_.clear();
    for (const Stretch& stretch : layout_.stretches()) {
      if (Gather(stretch, io)) continue;
      if (layout_.parts()[stretch.part].form) {
        ReduceSegments(context, MakeJob(stretch, io, context), partials_);
        continue;
      }
      const Table table = layout_.TableOf(stretch, io);
      const int64_t element = SizeOf(table.dtype);
      CopyBytes(
          layout_.OutOf(stretch, io), context.device(), table.data, context.device(),
          {table.width * element, table.rows, layout_.PitchOf(stretch) * element, table.row_bytes});
    }
    // Which check failed is found out by the operators that this one replaced.
    const FaultSink sink = context.Guard({1, "has a bad id, or its lengths are wrong"});
    while (!pending_.empty()) LaunchSome(context.device(), sink);
  }

 private:
  struct Pending {
    Lookup lookup;
    Kernel kernel;  // null for a copy, which any will do
  };

  // Adds the stretch to the pending ones, unless it needs the general kernels: for results other
  // than float32, 16-bit weights, a huge batch, or so few and long segments that they must be cut.
  bool Gather(const Stretch& stretch, const Operands& io) {
    const LookupPart& part = layout_.parts()[stretch.part];
    const Tensor& out = io.output(part.output);
    SegmentReduction job = {.table = layout_.TableOf(stretch, io)};
    job.segments = out.size(0);
    job.positions = part.form ? io.input(part.ids()).numel() : job.segments;
    const Table& table = job.table;
    const Tensor* weights = part.weights < 0 ? nullptr : &io.input(part.weights);
    if (out.dtype() != DataType::kFloat || (weights && weights->dtype() != DataType::kFloat) ||
        job.segments > kMaxSegments || table.width > UINT16_MAX ||
        (table.rows | table.row_bytes | job.positions | layout_.PitchOf(stretch)) > UINT32_MAX) {
      return false;
    }
    Lookup lookup = {};
    Kernel kernel = nullptr;
    Teams teams = {};
    DispatchRows(table, [&]<class Rows>() {
      if constexpr (std::is_same_v<typename Rows::Value, float>) {
        kernel = LookupsKernel<Rows>;
        lookup.is_packed = IsPacked<Rows>(table);
        teams = PlanTeams(job, table.width / (lookup.is_packed ? kPacketSize<Rows> : 1));
      }
    });
    if (teams.pieces > 1) return false;

    lookup.data = table.data;
    lookup.out = reinterpret_cast<float*>(layout_.OutOf(stretch, io));
    lookup.rows = table.rows;
    lookup.positions = job.positions;
    lookup.row_bytes = table.row_bytes;
    lookup.out_pitch = layout_.PitchOf(stretch);
    lookup.width = table.width;
    lookup.segments = job.segments;
    lookup.column_lanes = teams.column_lanes;
    lookup.row_lanes = teams.row_lanes;
    // The shorter the segments, the fewer blocks it pays to find offsets for.
    const int64_t most_blocks = 64 * (job.positions / job.segments + 1);
    lookup.span = std::min<int64_t>(
        RoundUp(CeilDiv(job.segments, most_blocks), kBlockSize / teams.lanes()), kBlockSize);
    if (part.form) {
      lookup.ids = io.input(part.ids()).raw_data();
      lookup.wide_ids = io.input(part.ids()).dtype() == DataType::kInt64;
      lookup.lengths = io.input(part.lengths()).raw_data();
      lookup.wide_lengths = io.input(part.lengths()).dtype() == DataType::kInt64;
      lookup.weights = weights ? weights->data<float>() : nullptr;
      lookup.is_mean = part.form->reduction == Reduction::kMean;
    }
    pending_.push_back({lookup, part.form ? kernel : nullptr});
    return true;
  }

  // Takes as many pending stretches as one launch can do.
  void LaunchSome(Device device, FaultSink sink) {
    Lookups all = {sink, {}};
    Kernel kernel = nullptr;
    dim3 grid(1, 0);
    std::erase_if(pending_, [&](const Pending& next) {
      if (grid.y == Lookups::kMax || (kernel && next.kernel && next.kernel != kernel)) return false;
      if (next.kernel) kernel = next.kernel;
      all.at[grid.y++] = next.lookup;
      grid.x = std::max(grid.x, CeilDiv<unsigned>(next.lookup.segments, next.lookup.span));
      return true;
    });
    Launch(device, {grid, kBlockSize, (kWarps + kBlockSize + 1) * sizeof(int64_t)},
           kernel ? kernel : LookupsKernel<PlainRows<float>>, all);
  }

  std::vector<Pending> pending_;
  Scratch partials_;
};

const Registration kRegistration([](Registry& registry) {
  registry.ImplementCuda<TableLookupsOp>("TableLookups");
});

}  // namespace
}  // namespace doppio::segment
