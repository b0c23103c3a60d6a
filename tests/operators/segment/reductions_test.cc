#include <algorithm>
#include <array>
#include <limits>

#include "doppio/operators/segment/forms.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using segment::Form;
using segment::Grouping;
using segment::Role;
using enum DataType;

DOPPIO_DEVICE_SUITE(Segment);

Tensor Ints(const std::vector<double>& values, DataType dtype = kInt32) {
  return MakeTensor(dtype, {std::ssize(values)}, values);
}

Tensor Floats(const std::vector<double>& values) { return Ints(values, kFloat); }

// Random inputs for one form, and what it should make of them.
class Problem {
 public:
  // A segment has up to `longest` rows.
  Problem(const Form& form, Random& random, DataType dtype, int64_t width, int64_t segments,
          int64_t longest)
      : form_(form), width_(width), segments_(segments) {
    std::vector<double> lengths;
    for (int64_t s = 0; s < segments; ++s) {
      const bool needs_a_row = form.grouping == Grouping::kSortedIds || s == segments - 1;
      lengths.push_back(random.Int(needs_a_row ? 1 : 0, longest));
      segment_of_.insert(segment_of_.end(), lengths.back(), s);
    }
    const int64_t positions = segment_of_.size();
    if (form.grouping == Grouping::kUnsortedIds) {
      for (int64_t p = 1; p < positions; ++p) {
        std::swap(segment_of_[p], segment_of_[random.Int(0, p)]);
      }
    }
    const auto id_type = [&] { return random.Int(0, 1) ? kInt32 : kInt64; };
    const int64_t rows = form.has(Role::kIndices) ? 11 : positions;
    const bool is_lookup = form.grouping == Grouping::kLengths && form.has(Role::kIndices);
    out_dtype_ = is_lookup && SizeOf(dtype) == 2 ? kFloat : dtype;
    const double bound = IsFloating(dtype) ? 1 : 1000;
    Tensor data = random.Uniform(dtype, {rows, width}, -bound, bound);
    data_ = Values(data);
    if (form.code_bits) {
      data = RunOp({}, Format("FloatToFused{}BitRowwiseQuantized", form.code_bits), {data});
      data_ =
          Values(RunOp({}, Format("Fused{}BitRowwiseQuantizedToFloat", form.code_bits), {data}));
    }
    const DataType weight_type = dtype == kDouble || random.Int(0, 1) ? dtype : kFloat;
    Input(Role::kData) = Input(Role::kRowCount) = data;
    Input(Role::kWeights) = random.Uniform(weight_type, {positions});
    Input(Role::kIndices) = random.Uniform(id_type(), {positions}, 0, 10);
    Input(Role::kSegments) =
        Ints(form.grouping == Grouping::kLengths ? lengths : segment_of_, id_type());
    Input(Role::kOutputGradient) = random.Uniform(out_dtype_, {segments, width});
    weights_ = Values(Input(Role::kWeights));
    indices_ = Values(Input(Role::kIndices));
    counts_ = lengths;
    if (form.has(Role::kOutput)) Input(Role::kOutput) = Output();
  }

  std::vector<Tensor> Inputs() {
    std::vector<Tensor> inputs(form_.num_inputs);
    for (int i = 0; i < form_.num_inputs; ++i) inputs[i] = Input(form_.roles[i]);
    return inputs;
  }

  Tensor Output() const {
    std::vector<double> out(segments_ * width_);
    std::vector<bool> started(segments_);
    for (int64_t p = 0; p < std::ssize(segment_of_); ++p) {
      const int64_t s = segment_of_[p];
      for (int64_t c = 0; c < width_; ++c) {
        double& total = out[s * width_ + c];
        const double value = Data(p, c) * Factor(p);
        total = form_.reduction == Reduction::kMax && started[s] ? std::max(total, value)
                                                                 : total + value;
      }
      started[s] = true;
    }
    return MakeTensor(out_dtype_, {segments_, width_}, out);
  }

  std::vector<Tensor> Gradients() {
    const int64_t positions = segment_of_.size();
    const std::vector<double> gradient = Values(Input(Role::kOutputGradient));
    const std::vector<double> output = Values(Output());
    std::vector<double> of_data;
    std::vector<double> of_weights(positions);
    for (int64_t p = 0; p < positions; ++p) {
      for (int64_t c = 0; c < width_; ++c) {
        const int64_t at = segment_of_[p] * width_ + c;
        const bool loses = form_.reduction == Reduction::kMax && Data(p, c) != output[at];
        of_data.push_back(loses ? 0 : gradient[at] * Factor(p));
        of_weights[p] += gradient[at] * Data(p, c);
      }
    }
    return {MakeTensor(out_dtype_, {positions, width_}, of_data),
            MakeTensor(Input(Role::kWeights).dtype(), {positions}, of_weights)};
  }

 private:
  Tensor& Input(Role role) { return inputs_[static_cast<int>(role)]; }
  double Data(int64_t p, int64_t column) const {
    const int64_t row = form_.has(Role::kIndices) ? indices_[p] : p;
    return data_[row * width_ + column];
  }
  double Factor(int64_t p) const {
    if (form_.has(Role::kWeights)) return weights_[p];
    return form_.reduction == Reduction::kMean ? 1 / counts_[segment_of_[p]] : 1;
  }

  const Form& form_;
  int64_t width_;
  int64_t segments_;
  DataType out_dtype_;
  Tensor inputs_[7];
  std::vector<double> segment_of_, counts_, data_, weights_, indices_;
};

const Form& FindForm(std::string_view name) {
  return *std::ranges::find(segment::forms::kReductions, name, &Form::name);
}

std::vector<DataType> TypesOf(const Form& form) {
  if (form.code_bits) return {kFloat};
  if (form.reduction == Reduction::kMean || form.has(Role::kWeights) ||
      form.has(Role::kOutputGradient)) {
    return {kFloat, kDouble, kFloat16, kBFloat16};
  }
  return {kFloat, kDouble, kFloat16, kBFloat16, kInt32, kInt64};
}

// `terms` is how many roundings may add up.
testing::AssertionResult Matches(const Tensor& got, const Tensor& want, double terms = 4) {
  return Close(got, want, Tolerance(want.dtype()) * (want.element_size() > 2 ? terms : 1));
}

TEST_P(Segment, EveryReductionMatchesItsDefinitionAsItsInputsChange) {
  Random random(1);
  for (const Form& form : segment::forms::kReductions) {
    OpRunner op(device(), form.name);
    for (const DataType dtype : TypesOf(form)) {
      for (const auto [segments, longest] : {std::array{5, 6}, {2, 1}, {0, 1}}) {
        Problem problem(form, random, dtype, 2 * random.Int(0, 20), segments, longest);
        ASSERT_TRUE(Matches(op.Run(problem.Inputs())[0], problem.Output()))
            << form.name << " " << ToString(dtype);
      }
    }
  }
}

TEST_P(Segment, EveryGradientMatchesItsDefinitionAsItsInputsChange) {
  Random random(2);
  for (const Form& form : segment::forms::kGradients) {
    const int outputs = form.has(Role::kWeights) && form.has(Role::kData) ? 2 : 1;
    OpRunner op(device(), form.name, "", outputs);
    for (const DataType dtype : TypesOf(form)) {
      for (const int64_t width : {random.Int(0, 40), 8 * random.Int(1, 5), int64_t{1}}) {
        Problem problem(form, random, dtype, width, random.Int(0, 4), width == 1 ? 40 : 4);
        const std::vector<Tensor> want = problem.Gradients();
        ForEachInstructionSet(device(), [&] {
          const std::vector<Tensor> got = op.Run(problem.Inputs());
          for (int i = 0; i < outputs; ++i) {
            EXPECT_TRUE(Matches(got[i], want[i])) << form.name << " " << ToString(dtype);
          }
        });
      }
    }
  }
}

TEST_P(Segment, ReducesRowsOfEveryWidth) {
  Random random(3);
  for (const char* name : {"SparseLengthsSum", "LengthsMax", "SparseLengthsMeanFused4BitRowwise",
                           "SparseLengthsWeightedSumFused8BitRowwise"}) {
    const Form& form = FindForm(name);
    OpRunner op(device(), name);
    for (const DataType dtype : TypesOf(form)) {
      const int64_t step = (dtype == kFloat ? 1 : 5) * (device().is_cpu() ? 1 : 3);
      for (int64_t size = 1; size < 220; size += size < 18 ? step : 7 * step) {
        const int64_t width = form.code_bits == 4 ? 2 * size : size;
        Problem problem(form, random, dtype, width, 3, size % 3 == 0 ? 40 : 10);
        const Tensor want = problem.Output();
        ForEachInstructionSet(device(), [&] {
          EXPECT_TRUE(Matches(op.Run(problem.Inputs())[0], want, 8))
              << name << " " << ToString(dtype) << " " << width;
        });
      }
    }
  }
}

TEST_P(Segment, LongAndManySegmentsGiveTheSameBitsOnAnyNumberOfThreads) {
  Random random(4);
  for (const char* name : {"SparseLengthsWeightedSum", "LengthsMax", "SparseUnsortedSegmentMean",
                           "SparseLengthsSumFused8BitRowwise"}) {
    for (const auto [width, segments, longest] :
         {std::array<int64_t, 3>{3, 2, 9000}, {260, 2, 600}, {16, 30, 300}, {1, 9000, 2}}) {
      Problem problem(FindForm(name), random, kFloat, width, segments, longest);
      const ScopedThreads one(1);
      const Tensor got = RunOp(device(), name, problem.Inputs());
      EXPECT_TRUE(Close(got, problem.Output(), 2e-4)) << name << " " << width;
      if (!device().is_cpu()) continue;
      const ScopedThreads three(3);
      EXPECT_TRUE(Close(RunOp(device(), name, problem.Inputs()), got)) << name << " " << width;
    }
  }
}

TEST_P(Segment, LooksUpTheRowsOfATableThatIsLargeEnoughToPrefetch) {
  Random random(5);
  const Tensor table = random.Uniform(kFloat, {6000, 12});
  const std::vector<double> rows = Values(table);
  for (const int64_t count : {5, 1030}) {
    const Tensor ids = random.Uniform(kInt64, {count}, 0, 5999);
    std::vector<double> want;
    for (const int64_t id : ids.values<int64_t>()) {
      want.insert(want.end(), rows.begin() + id * 12, rows.begin() + id * 12 + 12);
    }
    const Tensor ones = Ints(std::vector<double>(count, 1));
    EXPECT_TRUE(Close(RunOp(device(), "SparseLengthsSum", {table, ids, ones}),
                      MakeTensor(kFloat, {count, 12}, want)));
    // An id is prefetched long before it is checked.
    Tensor bad = ids.Clone();
    bad.mutable_data<int64_t>()[count - 2] = INT64_MIN + 1;
    for (const Tensor& lengths : {ones, Ints(std::vector<double>(count / 5, 5))}) {
      EXPECT_TRUE(Refuses([&] { RunOp(device(), "SparseLengthsSum", {table, bad, lengths}); },
                          Format("at position {},", count - 2)));
    }
  }
}

TEST_P(Segment, LengthsOfOneAreToldFromOthersWithTheSameSum) {
  const Tensor values = Floats({1, 2, 4});
  OpRunner sum(device(), "LengthsSum");
  OpRunner gradient(device(), "LengthsMeanGradient");
  for (const DataType dtype : {kInt32, kInt64}) {
    EXPECT_TRUE(Close(sum.Run({values, Ints({1, 1, 1}, dtype)})[0], values));
    EXPECT_TRUE(Close(sum.Run({values, Ints({1, 0, 2}, dtype)})[0], Floats({1, 0, 6})));
    EXPECT_TRUE(Refuses([&] { sum.Run({values, Ints({1, 1, 2}, dtype)}); }, "adds up to 4"));
    EXPECT_TRUE(Close(gradient.Run({values, Ints({1, 1, 1}, dtype)})[0], values));
    EXPECT_TRUE(Close(gradient.Run({values, Ints({1, 0, 2}, dtype)})[0], Floats({1, 2, 2})));
  }
}

TEST_P(Segment, LongSumsDoNotDrift) {
  const int64_t count = device().is_cpu() ? 3'000'000 : 100'000;
  const Tensor tenths = Floats({0.1}).Expand({count}).Clone();
  EXPECT_TRUE(Close(RunOp(device(), "LengthsSum", {tenths, Ints({1.0 * count})}),
                    Floats({0.1 * count}), 5e-6));
}

TEST_P(Segment, MaxKeepsNaNAndGivesZeroForAnEmptySegment) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_TRUE(Close(RunOp(device(), "LengthsMax", {Floats({1, nan, 2, -4, -3}), Ints({3, 0, 2})}),
                    Floats({nan, 0, -3})));
}

TEST_P(Segment, UnsortedReductionsTakeTheirSizeFromIdsArgumentOrModel) {
  const Tensor ids = Ints({2, 0, 2});
  const Tensor values = Floats({1, 2, 4});
  const Tensor padded = Floats({2, 0, 5, 0});
  EXPECT_TRUE(
      Close(RunOp(device(), "UnsortedSegmentSum", {values, ids}, "num_segments=4"), padded));
  EXPECT_TRUE(Close(RunOp(device(), "SparseToDense", {ids, values}, "output_first_dim=4"), padded));
  EXPECT_TRUE(Close(RunOp(device(), "SparseToDense", {ids, values, padded}), padded));
  OpRunner op(device(), "SparseToDense");
  EXPECT_TRUE(Close(op.Run({ids, values})[0], Floats({2, 0, 5})));
  EXPECT_TRUE(Close(op.Run({Ints({1, 1, 0}), values})[0], Floats({4, 3})));
}

TEST_P(Segment, RefusesBadIdsAndLengths) {
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* text,
                           const char* args = "", int outputs = 1) {
    return Refuses([&] { OpRunner(device(), type, args, outputs).Run(inputs); }, text);
  };
  const Tensor three = Floats({1, 2, 3});
  const Tensor ids = Ints({0, 1, 2});
  const Tensor huge = Tensor::From<int64_t>({3}, {INT64_MAX, INT64_MAX, 5});
  EXPECT_TRUE(refuses("SparseLengthsSum", {three, Ints({0, 1, 2, 3, 0, -1, 0, 0, 0}), Ints({9})},
                      "has 3 at position 3, but there are 3 rows"));
  EXPECT_TRUE(refuses("SparseLengthsSum",
                      {three, Ints({0, 1, 2, 0, 0, 0, 0, 0, -1}, kInt64), Ints({9})},
                      "has -1 at position 8"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {three, huge, Ints({3})}, "at position 0"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {Floats({}), ids, Ints({3})}, "there are 0 rows"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {Tensor(kFloat, {2, 0}), ids, Ints({3})}, "has 2 at"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {three, ids, Ints({4, -1})}, "has -1 at position 1"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {three, ids, Ints({1, 1})}, "adds up to 2, but there"));
  EXPECT_TRUE(refuses("SparseLengthsSum", {three, ids, Ints({})}, "is empty"));
  EXPECT_TRUE(refuses("LengthsMax", {three, Ints({2, 2})}, "adds up to 4"));
  EXPECT_TRUE(refuses("LengthsSum", {three, huge}, "adds up to"));
  EXPECT_TRUE(refuses("LengthsMean", {ids, Ints({3})}, "int32"));
  EXPECT_TRUE(refuses("LengthsWeightedSum", {three, Floats({1}), Ints({3})}, "weights"));
  EXPECT_TRUE(refuses("SortedSegmentSum", {three, Ints({0, 1, 0})}, "must be sorted"));
  EXPECT_TRUE(refuses("SortedSegmentSum", {three, Ints({0, 0, 2})}, "no gaps"));
  EXPECT_TRUE(refuses("UnsortedSegmentSum", {three, Ints({0, -1, 2})}, "no id is negative"));
  EXPECT_TRUE(refuses("UnsortedSegmentSum", {three, huge}, "that many rows"));
  EXPECT_TRUE(refuses("UnsortedSegmentSum", {three, ids}, "has 2 rows", "num_segments=2"));
  EXPECT_TRUE(refuses("SparseUnsortedSegmentSum", {three, Ints({0, 7, 8}), Ints({1, 1, 0})},
                      "has 7 at position 1"));
  EXPECT_TRUE(refuses("LengthsSumGradient", {three, Ints({1, -1, 1})}, "no length is negative"));
  EXPECT_TRUE(refuses("LengthsIndicesInGradientMeanGradient", {three, Ints({9, 0, 1}), three},
                      "adds up to 10"));
  EXPECT_TRUE(refuses("UnsortedSegmentMeanGradient", {three, Ints({0, 3})}, "are 3 segments"));
  EXPECT_TRUE(refuses("SparseSortedSegmentWeightedSumWithMainInputGradient",
                      {three, three, ids, three, Ints({0, 5, 1})}, "has 5 at position 1", "", 2));
}

TEST_P(Segment, WarmRunsAllocateNothing) {
  if (!device().is_cpu()) GTEST_SKIP() << "the simulator allocates";
  Random random(6);
  const auto check = [&](const Form& form) {
    OpRunner op(device(), form.name);
    op.Run(Problem(form, random, kFloat, 8, 4, 400).Inputs());
    EXPECT_EQ(op.AllocationsOfWarmRun(), 0) << form.name;
  };
  std::ranges::for_each(segment::forms::kReductions, check);
  std::ranges::for_each(segment::forms::kGradients, check);
}

}  // namespace
}  // namespace doppio::test
