// The shapes of TableLookups, and its one parallel loop on the CPU. Each lookup alone is often too
// small to be worth a second thread, and would wait for its own rows before the next asks for any.

#include "doppio/operators/segment/table_lookups.h"

#include <algorithm>

#include "doppio/core/cpu/copy.h"
#include "doppio/core/registry.h"
#include "doppio/operators/segment/quantize_ops.h"

namespace doppio::segment {
namespace {

class TableLookupsOp final : public TableLookupsBase<CPUContext> {
 public:
  using TableLookupsBase::TableLookupsBase;

  void Run(const Operands& io, CPUContext& context) override {
    const std::vector<Stretch>& stretches = layout_.stretches();
    const int64_t count = std::ssize(stretches);
    jobs_.resize(count);
    int64_t bytes = 0;
    for (int64_t i = 0; i < count; ++i) {
      const SegmentReduction& job = jobs_[i] =
          IsCopied(i) ? MakeCopy(stretches[i], io) : MakeJob(stretches[i], io, context);
      bytes += job.positions * (job.table.row_bytes + 64);
      // A single request's rows are all on their way before the first is needed.
      for (int64_t p = 0; job.positions <= 4 && p < job.positions; ++p) {
        if (InRange(job.ids[p], job.table.rows))
          __builtin_prefetch(job.table.Row<uint8_t>(job.ids[p]));
      }
    }
    // Few tables are cut, so that the threads end together.
    const int64_t cuts =
        std::clamp<int64_t>(bytes / count >> 16, 1, CeilDiv<int64_t>(16 * NumThreads(), count));
    ParallelFor(
        count * cuts, GrainForBytes(bytes / (count * cuts)), [&](int64_t first, int64_t last) {
          for (int64_t task = first; task < last; ++task) {
            const SegmentReduction& job = jobs_[task / cuts];
            (IsCopied(task / cuts) ? CopyRange : ReduceSegmentRange)(
                job, job.segments * (task % cuts) / cuts, job.segments * (task % cuts + 1) / cuts);
          }
        });
  }

 private:
  bool IsCopied(int64_t stretch) const {
    return !layout_.parts()[layout_.stretches()[stretch].part].form;
  }

  SegmentReduction MakeCopy(const Stretch& stretch, const Operands& io) const {
    SegmentReduction job = {.table = layout_.TableOf(stretch, io)};
    job.positions = job.segments = job.table.rows;
    job.out = layout_.OutOf(stretch, io);
    job.out_pitch = layout_.PitchOf(stretch);
    return job;
  }

  static void CopyRange(const SegmentReduction& job, int64_t first, int64_t last) {
    const int64_t element = SizeOf(job.table.dtype), pitch = job.out_pitch * element;
    if (first == last) return;
    CopyRows(static_cast<char*>(job.out) + first * pitch, job.table.Row<char>(first),
             job.table.width * element, {last - first, pitch, job.table.row_bytes}, false);
  }

  std::vector<SegmentReduction> jobs_;
};

TensorType CheckPart(ShapeContext& c, const LookupPart& part) {
  TensorType type = c.type(part.data);
  if (!part.form) return type;
  const Form& form = *part.form;
  c.RequireRank(part.data, 1, kMaxRank);
  if (form.code_bits) {
    c.RequireRank(part.data, 2);
    type.shape[1] = CheckQuantizedRows(c, part.data, form.code_bits);
    type.dtype = DataType::kFloat;
  } else {
    const bool only_adds = form.reduction == Reduction::kSum && !form.has(Role::kWeights);
    c.RequireType(part.data, only_adds ? TypeSet(NumberTypes{}) : TypeSet(FloatTypes{}));
    type.dtype = ComputeDataType(type.dtype);
  }
  for (const int list : {part.ids(), part.lengths()}) {
    c.RequireType(list, IndexTypes{});
    c.RequireRank(list, 1);
  }
  if (form.has(Role::kWeights)) {
    c.RequireShape(part.weights, c.shape(part.ids()), part.ids());
    DOPPIO_ENFORCE(ComputeDataType(c.dtype(part.weights)) == type.dtype, "the weights do not fit");
  }
  DOPPIO_ENFORCE(Product(type.shape) > 0 && c.numel(part.lengths()) > 0,
                 "a table or a batch is empty");
  type.shape[0] = c.numel(part.lengths());
  return type;
}

void TableLookupsShapes(ShapeContext& c) {
  const std::span<const int64_t> parts = c.args().Ints("parts"),
                                 joinings = c.args().Ints("joinings");
  const int64_t count = std::ssize(parts) / LookupPart::kInts;
  for (int64_t output = 0, next = 0; output < c.num_outputs(); ++output) {
    const auto joining = static_cast<Joining>(joinings[output]);
    TensorType type = CheckPart(c, LookupPart::At(parts, next++));
    DOPPIO_ENFORCE(joining == Joining::kNone || type.shape.size() == 2, "a part is no matrix");
    if (joining == Joining::kStack) type.shape.insert(1, 1);
    for (; next < count && LookupPart::At(parts, next).output == output; ++next) {
      const auto [dtype, shape] = CheckPart(c, LookupPart::At(parts, next));
      DOPPIO_ENFORCE(dtype == type.dtype && shape.size() == 2 && shape[0] == type.shape[0] &&
                         (joining == Joining::kColumns || shape[1] == type.shape[2]),
                     "the parts do not fit together");
      type.shape[1] = Product(Dims{type.shape[1] + (joining == Joining::kStack ? 1 : shape[1])});
    }
    c.SetOutput(output, type.dtype, type.shape);
  }
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<TableLookupsOp>("TableLookups")
      .Input("data", "These three for each lookup, and then all weights and matrices.")
      .Input("indices", "")
      .Input("lengths", "")
      .RepeatInputs(3)
      .Output("output", "")
      .RepeatOutputs()
      .RequiredArg("parts", ArgType::kInts, "The fields of each LookupPart.")
      .RequiredArg("joinings", ArgType::kInts, "Each output's Joining.")
      .OptionalArg("runs", ArgType::kInts, "For each ColumnRun: its output, and its fields.")
      .Internal()
      .Shapes(TableLookupsShapes);
});

}  // namespace

LookupLayout::LookupLayout(const Arguments& args)
    : orders_(args.Ints("joinings").size()), widths_(orders_.size()) {
  const std::span<const int64_t> parts = args.Ints("parts"), runs = args.Ints("runs");
  for (size_t i = 0; i < parts.size() / LookupPart::kInts; ++i)
    parts_.push_back(LookupPart::At(parts, i));
  for (size_t i = 0; i < runs.size(); i += 3)
    orders_[runs[i]].push_back({runs[i + 1], runs[i + 2]});
}

void LookupLayout::Plan(const Operands& io) {
  stretches_.clear();
  for (int output = 0, next = 0; output < io.num_outputs(); ++output) {
    const int first = next;
    begins_.assign(1, 0);
    for (; next < std::ssize(parts_) && parts_[next].output == output; ++next) {
      const Form* form = parts_[next].form;
      begins_.push_back(begins_.back() +
                        Table::Of(io.input(parts_[next].data), form ? form->code_bits : 0).width);
    }
    const ColumnRun whole = {0, widths_[output] = begins_.back()};
    const std::span<const ColumnRun> runs = orders_[output].empty()
                                                ? std::span(&whole, 1)
                                                : std::span<const ColumnRun>(orders_[output]);
    int64_t width = 0;
    for (const ColumnRun& run : runs) width += run.size;
    DOPPIO_ENFORCE(width == whole.size, "the order is for another width");
    CutRuns(runs, begins_, first, stretches_);
  }
}

Table LookupLayout::TableOf(const Stretch& stretch, const Operands& io) const {
  const LookupPart& part = parts_[stretch.part];
  Table table = Table::Of(io.input(part.data), part.form ? part.form->code_bits : 0);
  DOPPIO_ENFORCE(!table.code_bits || stretch.size == table.width, "a quantized row is cut");
  table.data += stretch.from * SizeOf(table.dtype);
  table.width = stretch.size;
  return table;
}

}  // namespace doppio::segment
