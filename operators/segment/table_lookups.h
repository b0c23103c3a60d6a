#pragma once

#include <deque>
#include <span>
#include <vector>

#include "doppio/operators/pooled/order.h"
#include "doppio/operators/segment/reduce_ops.h"

// TableLookups, the operator that fused_lookups.cc makes of a net's embedding lookups. Each of its
// outputs is the result of one lookup, or is joined from several parts and perhaps permuted.
namespace doppio::segment {

// A lookup, or a matrix that is only joined to lookups. The parts of one output are neighbours.
struct LookupPart {
  static constexpr int kInts = 4;

  // Number `i` in the argument `parts`.
  static LookupPart At(std::span<const int64_t> parts, int64_t i) {
    const int64_t* ints = &parts[kInts * i];
    return {ints[0] < 0 ? nullptr : &forms::kReductions[ints[0]], static_cast<int>(ints[1]),
            static_cast<int>(ints[2]), static_cast<int>(ints[3])};
  }

  int ids() const { return data + 1; }
  int lengths() const { return data + 2; }

  const Form* form;  // null for a matrix
  // Numbers of inputs.
  int data;
  int weights;
  int output;
};

// Where each part goes.
class LookupLayout {
 public:
  explicit LookupLayout(const Arguments& args);

  void Plan(const Operands& io);

  const std::vector<LookupPart>& parts() const { return parts_; }
  const std::vector<Stretch>& stretches() const { return stretches_; }

  // The columns of its part that a stretch reads.
  Table TableOf(const Stretch& stretch, const Operands& io) const;
  // Where it writes them, and the elements in a row of that output.
  char* OutOf(const Stretch& stretch, const Operands& io) const {
    Tensor& out = io.output(parts_[stretch.part].output);
    return static_cast<char*>(out.raw_mutable_data()) + stretch.to * out.element_size();
  }
  int64_t PitchOf(const Stretch& stretch) const { return widths_[parts_[stretch.part].output]; }

 private:
  std::vector<LookupPart> parts_;
  std::vector<std::vector<ColumnRun>> orders_;  // for each output; empty if it is not permuted
  std::vector<int64_t> widths_;
  std::vector<int64_t> begins_;
  std::vector<Stretch> stretches_;
};

// What the two devices' operators share.
template <class Context>
class TableLookupsBase : public Operator<Context> {
 public:
  explicit TableLookupsBase(const Arguments& args) : layout_(args) {
    for (const LookupPart& part : layout_.parts())
      lookups_.emplace_back(part.form ? *part.form : forms::kReductions[0]);
  }

  void Plan(const Operands& io, Context&) override { layout_.Plan(io); }

 protected:
  // For a stretch of a lookup.
  SegmentReduction MakeJob(const Stretch& stretch, const Operands& io, Context& context) {
    const LookupPart& part = layout_.parts()[stretch.part];
    const Form& form = *part.form;
    const Tensor* inputs[4] = {};
    inputs[form[Role::kData]] = &io.input(part.data);
    inputs[form[Role::kIndices]] = &io.input(part.ids());
    inputs[form[Role::kSegments]] = &io.input(part.lengths());
    if (form.has(Role::kWeights)) inputs[form[Role::kWeights]] = &io.input(part.weights);
    Tensor* output[] = {&io.output(part.output)};
    SegmentReduction job = lookups_[stretch.part].MakeJob({inputs, output, {}, {}}, context);
    if (stretch.size != job.table.width) job.table = layout_.TableOf(stretch, io);
    job.out = layout_.OutOf(stretch, io);
    job.out_pitch = layout_.PitchOf(stretch);
    return job;
  }

  LookupLayout layout_;

 private:
  std::deque<SegmentReduceOp<Context>> lookups_;
};

}  // namespace doppio::segment
