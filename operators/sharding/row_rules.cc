#include "doppio/operators/sharding/row_rules.h"

#include <algorithm>

#include "doppio/core/argument_parser.h"
#include "doppio/core/registry.h"

namespace doppio::sharding {
namespace {

// An operator of the net, all of whose operands have known types.
struct Use {
  const Dims& shape(int input) const { return step.inputs[input]->shape(); }
  bool SparesFirstAxis(int64_t axis) const { return axis > 0 || (axis < 0 && axis + rank > 0); }
  bool AllHaveRank(int wanted) const {
    return std::ranges::all_of(step.inputs, [&](auto* x) { return x->shape().size() == wanted; });
  }

  const Flow::Step& step;
  Arguments args;
  int rank = 0;  // the highest of the inputs that are split
};

bool Always(const Use&) { return true; }

bool AlongLaterAxis(const Use& use) {
  return use.args.Ints("axis").empty() || use.SparesFirstAxis(use.args.Int("axis"));
}

bool AlongLaterAxes(const Use& use) {
  const std::span<const int64_t> axes = use.args.Ints("axes");
  return !axes.empty() &&
         std::ranges::all_of(axes, [&](int64_t a) { return use.SparesFirstAxis(a); });
}

bool BroadcastsFromTheEnd(const Use& use) {
  return use.args.Int("axis") == -1 && use.args.String("axis_str").empty();
}

bool PicksColumns(const Use& use) {
  return use.args.Int("axis") > 0 && !use.args.Bool("match_outer");
}

bool Starts(const Use& use, const char* list, int64_t first) {
  return !use.args.Ints(list).empty() && use.args.Ints(list)[0] == first;
}

// The old shape would be that of a rank's share.
bool ReshapesRows(const Use& use) {
  return (Starts(use, "shape", -1) || Starts(use, "shape", 0)) &&
         (use.step.outputs.size() == 1 ||
          (use.step.outputs[1]->readers.empty() && !use.step.outputs[1]->lasts));
}

bool MultipliesMatrices(const Use& use) {
  return use.AllHaveRank(2) && use.step.inputs.size() == 2 && use.args.Int("axis_a") == 1 &&
         use.args.Int("axis_b") == 1;
}

struct Rule {
  // A name that ends in + stands for that operator and its gradient.
  std::string_view types;
  // A Form for each operand, of which the last repeats. `b` broadcasts: it is split if it has the
  // rows of the largest input, and otherwise whole, or as an output partial.
  std::string_view inputs;
  std::string_view outputs;
  // Beyond this, all that is split must have the same number of rows.
  bool (*holds)(const Use&) = Always;
  bool is_heavy = false;
};

constexpr Rule kRules[] = {
    {"Abs+ Alias AllToOneDevice Cast CastLike Clip+ Copy CrossEntropy+ DotProduct+ DropoutGrad "
     "Elu+ Exp ExpandDims FillLike FloatToHalf Gelu+ HalfToFloat LabelCrossEntropy+ LeakyRelu+ Log "
     "Logit+ MakeTwoClass+ Max+ Mean+ MergePooledEmbeddings Min+ Negative Not ReduceBackMax+ "
     "ReduceBackMean+ ReduceBackSum+ Relu+ ReplaceNaN ResizeLike Rsqrt+ Scale Sigmoid+ "
     "SigmoidCrossEntropyWithLogits+ Sign Softplus+ Sqr Sqrt SquaredL2Distance+ Squeeze "
     "StopGradient Sum SumReduceToOne Swish+ Tanh+ Where",
     "r", "r"},
    {"Add+ Div+ Mul+ Sub+ Pow And Or EQ NE GE GT LE LT", "b", "b", BroadcastsFromTheEnd},
    {"FC FCTransposed", "rw", "r", AlongLaterAxis, true},
    {"FCGradient FCTransposedGradient", "rwr", "ppr", AlongLaterAxis},
    {"MatMul", "rw", "r",
     [](const Use& use) { return MultipliesMatrices(use) && !use.args.Bool("trans_a"); }, true},
    {"MatMul", "r", "p",
     [](const Use& use) {
       return MultipliesMatrices(use) && use.args.Bool("trans_a") && !use.args.Bool("trans_b");
     }},
    {"BatchMatMul AsMatrixStacks", "r", "r",
     [](const Use& use) { return use.rank > 2 && use.AllHaveRank(use.rank); }},
    {"SumReduceLike", "r", "r", [](const Use& use) { return use.shape(0) == use.shape(1); }},
    {"Flatten Normalize+ Softmax+ SplitLike", "r", "r", AlongLaterAxis},
    {"Concat", "r", "rw", AlongLaterAxis},
    {"LayerNorm Split", "rw", "r", AlongLaterAxis},
    {"LayerNormGradient", "rrrrrw", "rp", AlongLaterAxis},
    {"PermutePooledEmbs PermutePooledEmbsSplit", "rw", "r"},
    {"BatchGather Gather", "rw", "r", PicksColumns},
    {"BatchGatherGradient", "rwr", "r", PicksColumns},
    {"ReduceL1+ ReduceL2+ ReduceMax+ ReduceMean+ ReduceMin+ ReduceSum+", "r", "r", AlongLaterAxes},
    {"Reshape", "r", "rw", ReshapesRows},
    {"Transpose", "r", "r", [](const Use& use) { return Starts(use, "axes", 0); }},
    {"Slice+", "r", "r",
     [](const Use& use) { return Starts(use, "starts", 0) && Starts(use, "ends", -1); }},
};

bool Covers(const Rule& rule, std::string_view type) {
  const std::string list = Format(" {} ", rule.types);
  if (list.contains(Format(" {} ", type))) return true;
  if (type.ends_with("Gradient")) type.remove_suffix(std::string_view("Gradient").size());
  return list.contains(Format(" {}+ ", type));
}

std::vector<Form> Spell(std::string_view letters, const std::vector<const Flow::Value*>& operands,
                        const Dims& largest, Form if_broadcast) {
  std::vector<Form> forms;
  for (const Flow::Value* operand : operands) {
    const char letter = letters[std::min(forms.size(), letters.size() - 1)];
    const Dims& shape = operand->shape();
    const bool has_rows =
        shape.size() == largest.size() && !shape.empty() && shape[0] == largest[0];
    forms.push_back(letter != 'b' ? static_cast<Form>(letter)
                    : has_rows    ? Form::kRows
                                  : if_broadcast);
  }
  return forms;
}

std::optional<RowLayout> Apply(const Rule& rule, const Flow::Step& step) {
  const Dims& largest =
      std::ranges::max(step.inputs, {}, [](const Flow::Value* x) {
        return std::pair(x->shape().size(), x->shape().empty() ? 0 : x->shape()[0]);
      })->shape();
  RowLayout layout = {Spell(rule.inputs, step.inputs, largest, Form::kWhole),
                      Spell(rule.outputs, step.outputs, largest, Form::kPartial), rule.is_heavy};
  Use use = {step, ParseArguments(FindOperator(step.op->type()).schema, *step.op, 0,
                                  [](const std::string&) {})};
  std::vector<int64_t> rows;
  const auto note = [&](const Dims& shape) { rows.push_back(shape.empty() ? 0 : shape[0]); };
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (layout.inputs[i] != Form::kRows) continue;
    note(use.shape(i));
    use.rank = std::max(use.rank, use.shape(i).size());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (layout.outputs[i] == Form::kRows) note(step.outputs[i]->shape());
  }
  // One row cannot be told from an axis that broadcasts.
  if (rows.empty() || rows[0] < 2 || std::ranges::count(rows, rows[0]) < std::ssize(rows))
    return {};
  return rule.holds(use) ? std::optional(std::move(layout)) : std::nullopt;
}

}  // namespace

std::optional<RowLayout> FindRowLayout(const Flow::Step& step) {
  if (step.inputs.empty() || !std::ranges::all_of(step.outputs, &Flow::Value::known)) return {};
  for (const Rule& rule : kRules) {
    if (!Covers(rule, step.op->type())) continue;
    if (std::optional<RowLayout> layout = Apply(rule, step)) return layout;
  }
  return {};
}

}  // namespace doppio::sharding
