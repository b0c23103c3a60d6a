// DotInteraction on the CPU. Only the wanted pairs are multiplied, from a copy of the features that
// stays in the first-level cache. Narrow features would not fill vectors, so the copy then has one
// example in each lane.

#include "doppio/operators/dense/interaction.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "doppio/core/registry.h"
#include "doppio/operators/dense/gemm_kernels.h"
#include "doppio/operators/dense/pair_kernel.h"
#include "doppio/operators/dense/panels.h"
#include "doppio/operators/dense/tasks.h"

namespace doppio {
namespace {

// Spare places in a group repeat its last pair.
std::vector<PairGroup> GroupPairs(const IntView& pairs, int features) {
  std::vector<std::tuple<int32_t, int32_t, int32_t>> sorted;
  for (int32_t i = 0; i < pairs.size(); ++i) {
    // The product is symmetric.
    const auto [low, high] = std::minmax({pairs[i] / features, pairs[i] % features});
    sorted.emplace_back(high, low, i);
  }
  std::ranges::sort(sorted);
  std::vector<PairGroup> groups;
  int used = 0;
  for (const auto& [high, low, position] : sorted) {
    if (groups.empty() || groups.back().shared != high || used == PairGroup::kSize) {
      groups.push_back({high, {}, {}});
      used = 0;
    }
    std::fill(groups.back().others + used, groups.back().others + PairGroup::kSize, low);
    std::fill(groups.back().to + used, groups.back().to + PairGroup::kSize, position);
    ++used;
  }
  return groups;
}

class DotInteractionOp final : public Operator<CPUContext> {
 public:
  void Plan(const Operands& io, CPUContext&) override {
    const Interaction shape(io);
    if (shape.features != shape_.features) {
      groups_ = GroupPairs(IntView(io.input(0)), shape.features);
    }
    shape_ = shape;
    by_lane_ = 2 * shape.batch >= lanes_ && shape.features * shape.width * lanes_ <= 8 << 10;
    length_ = by_lane_ ? shape.width * lanes_ : RoundUp<int64_t>(shape.width, lanes_);
    pitch_ = OddLines<float>(length_);
  }

  void Run(const Operands& io, CPUContext&) override {
    const int64_t tile = by_lane_ ? lanes_ : 1, tiles = CeilDiv(shape_.batch, tile);
    const int workers = WorkersFor(1.0 * tiles * shape_.pairs * (1.0 * length_ / lanes_ + 4));
    const int64_t tasks = std::min<int64_t>(tiles, workers == 1 ? 1 : 4 * workers);
    const int64_t copy_size = shape_.features * pitch_;
    const int64_t bytes = (copy_size + shape_.pairs * tile) * sizeof(float);
    if (tiles == 0) return;
    ForEachTask(tasks, workers > 1, bytes, [&](int64_t task, void* buffer) {
      auto* copy = static_cast<float*>(buffer);
      std::fill_n(copy, copy_size, 0.0F);
      for (int64_t i = tiles * task / tasks; i < tiles * (task + 1) / tasks; ++i) {
        Interact(io, i * tile, std::min(tile, shape_.batch - i * tile), copy, copy + copy_size);
      }
    });
  }

  double Flops(const Operands&) const override { return shape_.Flops(); }

 private:
  void Interact(const Operands& io, int64_t first, int64_t examples, float* copy,
                float* products) const {
    const int64_t width = shape_.width, row = shape_.per_source * width;
    float* to = copy;
    for (int i = shape_.first_source; i < io.num_inputs(); ++i) {
      const float* from = io.input(i).data<float>() + first * row;
      for (const float* end = from + row; from < end; from += width, to += pitch_) {
        (by_lane_ ? copies_.widen_transposed : copies_.widen)(to, lanes_, from, row, examples,
                                                              width);
      }
    }
    const int64_t lead = shape_.lead, stride = lead + shape_.pairs;
    float* out = io.output(0).mutable_data<float>() + first * stride;
    if (lead > 0) {
      copies_.widen(out, stride, io.input(1).data<float>() + first * lead, lead, examples, lead);
    }
    MultiplyPairs(groups_, copy, pitch_, length_, by_lane_, by_lane_ ? products : out + lead);
    if (by_lane_) {
      copies_.widen_transposed(out + lead, stride, products, lanes_, shape_.pairs, examples);
    }
  }

  const int64_t lanes_ = GemmKernelsFor<float>(DataType::kFloat).lanes;
  const BlockCopies& copies_ = BlockCopiesFor(DataType::kFloat);
  Interaction shape_;
  std::vector<PairGroup> groups_;
  bool by_lane_ = false;
  int64_t length_ = 0;  // of a feature in the copy
  int64_t pitch_ = 0;
};

void DotInteractionShapes(ShapeContext& c) {
  const bool stacks = c.args().Bool("stacks");
  const int first = c.args().Bool("leads") ? 2 : 1;
  c.RequireRank(first, stacks ? 2 : 3);
  for (int i = first; i < c.num_inputs(); ++i) {
    c.RequireType(i, DataType::kFloat);
    c.RequireShape(i, c.shape(first), first);
  }
  const int64_t batch = c.shape(first)[0], width = c.shape(first).back();
  const int64_t features = stacks ? c.num_inputs() - first : c.shape(first)[1];
  DOPPIO_ENFORCE(
      features <= Interaction::kMaxFeatures && width > 0 && width <= Interaction::kMaxWidth,
      "an example is empty or large");
  DOPPIO_ENFORCE(c.args().Int("largest") < features * features, "a pair is out of range");
  int64_t lead = 0;
  if (first == 2) {
    c.RequireType(1, DataType::kFloat);
    c.RequireRank(1, 2);
    lead = c.shape(1)[1];
    DOPPIO_ENFORCE(c.shape(1)[0] == batch && lead > 0, "the leading columns do not fit");
  }
  c.SetOutput(0, DataType::kFloat, {batch, lead + c.numel(0)});
}

const Registration kRegistration([](Registry& registry) {
  registry.Define<DotInteractionOp>("DotInteraction")
      .Input("pairs", "A constant vector of positions in the flattened product.")
      .Input("features", "")
      .RepeatInputs()
      .Output("output", "")
      .RequiredArg("largest", ArgType::kInt, "The largest of the pairs. None is negative.")
      .BoolArg("leads", false, "Whether input 1 is copied in front of the products.")
      .BoolArg("stacks", false, "Whether each source is one feature.")
      .Internal()
      .Shapes(DotInteractionShapes);
});

}  // namespace
}  // namespace doppio
