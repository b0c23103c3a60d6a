#include "doppio/core/registry.h"
#include "doppio/tests/benchmarks/operator_case.h"

namespace doppio::test {
namespace {

using enum DataType;

constexpr int64_t kWidth = 64;
constexpr int64_t kMeanLength = 8;

// An even number of ragged lengths, none 0, that add up to `positions`.
Tensor Lengths(Random& random, int64_t positions) {
  std::vector<int32_t> lengths;
  for (int64_t i = 0; i < positions; i += 2 * kMeanLength) {
    lengths.push_back(random.Int(1, 2 * kMeanLength - 1));
    lengths.push_back(2 * kMeanLength - lengths.back());
  }
  return Tensor::From<int32_t>({std::ssize(lengths)}, lengths);
}

Tensor SortedIds(Random& random, int64_t positions) {
  return RunOp({}, "LengthsToSegmentIds", {Lengths(random, positions)});
}

Tensor Rows(Random& random, int64_t rows, int64_t width, int code_bits = 0) {
  Tensor values = random.Uniform(kFloat, {rows, width});
  if (code_bits == 0) return values;
  return RunOp({}, Format("FloatToFused{}BitRowwiseQuantized", code_bits), {values});
}

// A reduction or a gradient, whose inputs follow from its name and theirs.
OperatorCase CaseOf(const std::string& type, int64_t width = kWidth) {
  const auto has = [type](const char* part) { return type.contains(part); };
  const auto inputs = [=](Random& random, int64_t size) {
    const int64_t positions = size / width;
    const int64_t segments = positions / kMeanLength;
    const int code_bits = has("8Bit") ? 8 : has("4Bit") ? 4 : 0;
    const auto make = [&](const std::string& port) {
      if (port == "output" || port == "gradient") return Rows(random, segments, width);
      if (port == "weights") return random.Uniform(kFloat, {positions});
      if (port == "indices") return random.Uniform(kInt64, {positions}, 0, positions - 1);
      if (port == "lengths") return Lengths(random, positions);
      if (port != "segment ids") return Rows(random, positions, width, code_bits);
      if (has("Sorted")) return SortedIds(random, positions);
      return random.Uniform(kInt32, {positions}, 0, segments - 1);
    };
    const Schema::Ports& ports = FindOperator(type).schema.inputs();
    std::vector<Tensor> tensors(ports.min);
    for (int i = 0; i < ports.min; ++i) tensors[i] = make(ports.at(i).name);
    return tensors;
  };
  const bool of_weights = has("SumWithMainInput");
  return {type, inputs, of_weights ? "grad_on_weights=1" : "", of_weights ? 2 : 1,
          width == kWidth ? "" : Format("width{}", width)};
}

// A case with the one input that `make` gives.
template <class Make>
OperatorCase Unary(const std::string& type, Make make, int num_outputs = 1) {
  return {type, [make](Random& random, int64_t size) { return std::vector{make(random, size)}; },
          "", num_outputs};
}

std::vector<OperatorCase> Cases() {
  std::vector<OperatorCase> cases = {
      CaseOf("SparseToDense"),
      CaseOf("LengthsMax"),
      CaseOf("LengthsMaxWithMainInputAndForwardOutputGradient"),
      CaseOf("LengthsIndicesInGradientSumGradient"),
      CaseOf("LengthsIndicesInGradientMeanGradient"),
      CaseOf("LengthsSum", 1),
      CaseOf("LengthsSumGradient", 1),
      Unary("LengthsToSegmentIds", Lengths),
      Unary("LengthsRangeFill", Lengths),
      Unary("LengthsToRanges",
            [](Random& random, int64_t size) { return random.Uniform(kInt32, {size / 2}, 0, 9); }),
      Unary("SegmentIdsToLengths", SortedIds),
      Unary(
          "Unique",
          [](Random& random, int64_t size) { return random.Uniform(kInt64, {size}, 0, size); }, 2),
  };
  for (const std::string prefix :
       {"Lengths", "SparseLengths", "SortedSegment", "SparseSortedSegment", "UnsortedSegment",
        "SparseUnsortedSegment", "SparseLengthsIndicesInGradient"}) {
    for (const char* reducer : {"Sum", "Mean", "WeightedSum"}) {
      if (!prefix.ends_with("Gradient")) cases.push_back(CaseOf(prefix + reducer));
      cases.push_back(CaseOf(prefix + reducer + "Gradient"));
    }
    cases.push_back(CaseOf(prefix + "WeightedSumWithMainInputGradient"));
  }
  for (const int bits : {8, 4}) {
    for (const char* reducer : {"Sum", "Mean", "WeightedSum"}) {
      cases.push_back(CaseOf(Format("SparseLengths{}Fused{}BitRowwise", reducer, bits)));
    }
    cases.push_back(
        Unary(Format("FloatToFused{}BitRowwiseQuantized", bits),
              [](Random& random, int64_t size) { return Rows(random, size / kWidth, kWidth); }));
    cases.push_back(Unary(Format("Fused{}BitRowwiseQuantizedToFloat", bits),
                          [bits](Random& random, int64_t size) {
                            return Rows(random, size / kWidth, kWidth, bits);
                          }));
  }
  return cases;
}

const bool kAdded = AddOperatorCases(Cases());

}  // namespace
}  // namespace doppio::test
