#include "doppio/tests/robustness/mutations.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "doppio/core/io/net_file.h"
#include "doppio/tests/benchmarks/operator_case.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

using enum DataType;

constexpr int64_t kLargestSmallSize = 129;

double OddFloat(Random& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double values[] = {0,     -0.0, 0.5,   1,     -1,        2,          1e-40,
                           65536, 3e38, -3e38, 1e-10, kInfinity, -kInfinity, std::nan("")};
  return Pick(random, values);
}

// What a schema's docs put in backticks includes the values of its string arguments.
std::string OddString(const Schema& schema, Random& random) {
  std::vector<std::string> words = {"", "NCHW", "NHWC", "C", "W", "minidb", "../up", "\33[m\n\xff"};
  std::string docs = schema.doc();
  for (const Schema::Arg& arg : schema.args()) docs += arg.doc;
  const std::vector<std::string> pieces = Split(docs, '`');
  for (size_t i = 1; i < pieces.size(); i += 2) words.push_back(pieces[i]);
  return Pick(random, words);
}

void SetValue(Argument& arg, ArgType type, const Schema& schema, Random& random) {
  using enum ArgType;
  const int length = OneIn(random, 12) ? kMaxRank + 1 : random.Int(0, 4);
  if (type == kBool) arg.set_i(random.Int(0, 1));
  if (type == kInt) arg.set_i(OneIn(random, 4) ? OddSize(random) : OddInteger(random));
  if (type == kFloat) arg.set_f(OddFloat(random));
  if (type == kNumber) SetValue(arg, OneIn(random, 2) ? kInt : kFloat, schema, random);
  if (type == kString) arg.set_s(OddString(schema, random));
  if (type == kDataType) arg.set_i(random.Int(-1, 15));
  for (int i = 0; i < length; ++i) {
    if (type == kInts) arg.add_ints(OddInteger(random));
    if (type == kFloats) arg.add_floats(OddFloat(random));
    if (type == kStrings) arg.add_strings(OddString(schema, random));
  }
}

bool IsIndex(const Tensor& tensor) { return TypeSet(IndexTypes{}).contains(tensor.dtype()); }

// The same values over again in another shape. One that would be large becomes empty.
Tensor Refilled(const Tensor& tensor, Dims shape, Random& random) {
  double count = 1, span = 1;
  for (int64_t& size : shape) {
    if (span * size >= 0x1p58) size = 1;
    count *= size;
    span *= std::max<int64_t>(size, 1);
  }
  if (count > 8 * std::max<int64_t>(tensor.numel(), 1024)) {
    int64_t& size = Pick(random, shape);
    size = 0;
  }
  const std::vector<double> old = Values(tensor);
  std::vector<double> values(Product(shape));
  for (size_t i = 0; i < values.size() && !old.empty(); ++i) values[i] = old[i % old.size()];
  return MakeTensor(tensor.dtype(), shape, values);
}

std::vector<int64_t> SizesIn(const Trial& trial) {
  std::vector<int64_t> sizes;
  for (const Tensor& input : trial.inputs)
    sizes.insert(sizes.end(), input.shape().begin(), input.shape().end());
  if (sizes.empty()) sizes.push_back(1);
  return sizes;
}

// Ids below `size`, in order or not, or lengths that add up to it, often with zeros among them.
enum class Integers { kIds, kSortedIds, kLengths };

Tensor Fitted(const Tensor& like, Integers kind, int64_t size, Random& random) {
  std::vector<int64_t> values(like.numel());
  for (int64_t& value : values) value = random.Int(0, std::max<int64_t>(size - 1, 0));
  if (kind != Integers::kIds) std::ranges::sort(values);
  if (kind == Integers::kLengths && !values.empty()) {
    values.back() = size;
    std::adjacent_difference(values.begin(), values.end(), values.begin());
  }
  return Tensor::From<int64_t>(like.shape(), values).To(like.dtype());
}

// Changes a size wherever it occurs, and keeps ids and lengths valid.
void ReplaceSize(Trial& trial, int64_t from, int64_t to, Random& random) {
  const std::vector<int64_t> sizes = SizesIn(trial);
  const auto replaced = [&](int64_t size) { return size == from ? to : size; };
  for (Tensor& input : trial.inputs) {
    const std::vector<double> old = Values(input);
    Dims shape = input.shape();
    std::ranges::replace(shape, from, to);
    input = Refilled(input, shape, random);
    if (!IsIndex(input) || old.empty()) continue;
    const double sum = std::accumulate(old.begin(), old.end(), 0.0), most = std::ranges::max(old);
    if (old.size() <= 2 && std::ranges::contains(old, from)) {
      std::vector<double> values = Values(input);
      std::ranges::replace(values, from, to);
      input = MakeTensor(input.dtype(), input.shape(), values);
    } else if (sum > 0 && sum < 0x1p30 && std::ranges::contains(sizes, sum)) {
      input = Fitted(input, Integers::kLengths, replaced(sum), random);
    } else if (const bool sorted = std::ranges::is_sorted(old); most >= 0 && most < from) {
      input = Fitted(input, sorted ? Integers::kSortedIds : Integers::kIds,
                     std::min<int64_t>(most + 1, to), random);
    }
  }
  for (Argument& arg : *trial.op.mutable_arg()) std::ranges::replace(*arg.mutable_ints(), from, to);
}

void MutateSizes(Trial& trial, Random& random) {
  const std::vector<int64_t> sizes = SizesIn(trial);
  const int64_t to = OddSize(random);
  if (to > kLargestSmallSize) ReplaceSize(trial, Pick(random, sizes), 0, random);
  ReplaceSize(trial, Pick(random, sizes), to, random);
}

void MutateTypes(Trial& trial, Random& random) {
  const DataType from = Pick(random, trial.inputs).dtype();
  const DataType floats[] = {kFloat16, kBFloat16, kDouble}, indices[] = {kInt32, kInt64};
  const DataType to = OneIn(random, 3)   ? static_cast<DataType>(random.Int(0, 12))
                      : IsFloating(from) ? Pick(random, floats)
                                         : Pick(random, indices);
  const bool all = !OneIn(random, 4);
  for (Tensor& input : trial.inputs) {
    if (input.dtype() == from && (all || OneIn(random, 2))) input = input.To(to);
  }
}

// Of one input, or of all that have its shape.
void MutateShape(Trial& trial, Random& random) {
  Tensor& chosen = Pick(random, trial.inputs);
  const Dims old = chosen.shape();
  Dims shape = old;
  const int how = random.Int(0, 5), at = random.Int(0, std::max(old.size() - 1, 0));
  if (how == 0) shape = random.Shape(random.Int(0, 4), 0, 3);
  if (how == 1 && old.size() < kMaxRank) shape.insert(random.Int(0, old.size()), random.Int(0, 2));
  if (how == 2 && !old.empty()) shape.erase(at);
  if (how == 3 && !old.empty()) shape[at] = OneIn(random, 2) ? old[at] + 1 : OddSize(random);
  if (how == 4) shape.resize(kMaxRank, 1);
  if (how == 5) shape = {};
  const bool all = OneIn(random, 2);
  for (Tensor& input : trial.inputs) {
    if (&input == &chosen || (all && input.shape() == old)) input = Refilled(input, shape, random);
  }
}

void MutateValues(Trial& trial, Random& random) {
  Tensor* input = &Pick(random, trial.inputs);
  if (!IsIndex(*input)) input = &Pick(random, trial.inputs);
  if (input->numel() == 0) return;
  const std::vector<int64_t> sizes = SizesIn(trial);
  const int64_t size = Pick(random, sizes);
  if (IsIndex(*input) && OneIn(random, 4)) {
    *input = Fitted(*input, static_cast<Integers>(random.Int(0, 2)), size, random);
    return;
  }
  const bool floating = IsFloating(input->dtype());
  Tensor wide = input->To(floating ? kDouble : kInt64).Clone();
  const int64_t count = OneIn(random, 4) ? wide.numel() : random.Int(1, 2);
  const int64_t first = random.Int(0, wide.numel() - 1);
  const int64_t integer = OneIn(random, 3) ? size : OddInteger(random);
  const double number = OddFloat(random);
  for (int64_t i = first; i < first + count; ++i) {
    if (floating) wide.mutable_data<double>()[i % wide.numel()] = number;
    if (!floating) wide.mutable_data<int64_t>()[i % wide.numel()] = integer;
  }
  *input = wide.To(input->dtype());
}

void AddInput(Trial& trial, Random& random) {
  trial.op.add_input(Format("x{}", trial.inputs.size()));
  const std::vector<int64_t> sizes = SizesIn(trial);
  const Dims shape = OneIn(random, 3) ? Dims{} : Dims{Pick(random, sizes) % 1000};
  trial.inputs.push_back(trial.inputs.empty() || OneIn(random, 2)
                             ? random.Uniform(OneIn(random, 2) ? kFloat : kInt32, shape, 0, 3)
                             : Tensor(Pick(random, trial.inputs)));
}

void MutateCounts(Trial& trial, Random& random) {
  OperatorDef& op = trial.op;
  const int how = random.Int(0, 5);
  if (how == 0 || how == 1) AddInput(trial, random);
  if (how == 2 && op.input_size() > 0) op.mutable_input()->RemoveLast(), trial.inputs.pop_back();
  if (how == 3) op.add_output(Format("y{}", op.output_size()));
  if (how == 4 && op.output_size() > 0) op.mutable_output()->RemoveLast();
  if (how == 5 && op.input_size() > 0 && op.output_size() > 0)
    Pick(random, *op.mutable_output()) = Pick(random, op.input());
}

}  // namespace

int64_t OddInteger(Random& random) {
  if (!OneIn(random, 3)) return random.Int(-2, 4);
  const int bits[] = {31, 32, 40, 62, 63};
  const uint64_t edge = uint64_t{1} << Pick(random, bits);
  return (OneIn(random, 3) ? -edge : edge) + random.Int(-1, 1);
}

int64_t OddSize(Random& random) {
  const int64_t small[] = {0, 0, 0, 1, 1, 2, 3, 5, 7, 9, 15, 17, 31, 33, 65, kLargestSmallSize};
  const int64_t huge[] = {(int64_t{1} << 31) + 1, int64_t{1} << 32, int64_t{1} << 40,
                          int64_t{1} << 57};
  return OneIn(random, 5) ? Pick(random, huge) : Pick(random, small);
}

void MutateArgument(OperatorDef& op, const Schema& schema, Random& random) {
  if (schema.args().empty()) return;
  const Schema::Arg& declared = Pick(random, schema.args());
  auto& args = *op.mutable_arg();
  const auto given = std::ranges::find(args, declared.name, &Argument::name);
  if (given != args.end()) {
    if (given->ints_size() > 0 && OneIn(random, 2))
      return void(Pick(random, *given->mutable_ints()) = OddInteger(random));
    args.erase(given);
    if (OneIn(random, 5)) return;
  }
  Argument& arg = *op.add_arg();
  arg.set_name(declared.name);
  const ArgType type = declared.name == "dtype" ? ArgType::kDataType : declared.type;
  SetValue(arg, OneIn(random, 16) ? static_cast<ArgType>(random.Int(0, 8)) : type, schema, random);
}

std::string ToString(const Trial& trial) {
  std::string text;
  DOPPIO_ENFORCE(google::protobuf::TextFormat::PrintToString(trial.op, &text), "cannot print it");
  std::ranges::replace(text, '\n', ' ');
  for (size_t i = 0; i < trial.inputs.size(); ++i) {
    const std::vector<double> values = Values(trial.inputs[i]);
    text += Format("\n  x{}: {}", i, trial.inputs[i].type());
    for (size_t at = 0; at < values.size() && at < 8; ++at) text += Format(" {:g}", values[at]);
  }
  return text;
}

std::vector<Trial> FirstTrials(const Schema& schema, int64_t size) {
  Random random(1);
  std::vector<Trial> trials;
  for (const OperatorCase& c : OperatorCases()) {
    if (c.type != schema.name()) continue;
    std::vector<Tensor> inputs = c.inputs(random, size);
    const NetDef net = ParseNet(c.Runner(Device::Cpu(), size).NetText(inputs.size()));
    trials.push_back({net.op(0), std::move(inputs)});
  }
  if (!trials.empty()) return trials;
  Trial& guess = trials.emplace_back();
  guess.op.set_type(schema.name());
  while (guess.inputs.size() < schema.inputs().list.size()) AddInput(guess, random);
  for (int i = 0; i < schema.outputs().min; ++i) guess.op.add_output(Format("y{}", i));
  for (const Schema::Arg& declared : schema.args()) {
    if (!declared.required) continue;
    Argument& arg = *guess.op.add_arg();
    arg.set_name(declared.name);
    declared.type == ArgType::kString ? arg.set_s("a") : arg.set_i(1);
  }
  return trials;
}

void Mutate(Trial& trial, Random& random) {
  const Schema& schema = FindOperator(trial.op.type()).schema;
  const int how = random.Int(schema.args().empty() ? 3 : 0, trial.inputs.empty() ? 4 : 12);
  if (how < 3) return MutateArgument(trial.op, schema, random);
  if (how < 4) return MutateCounts(trial, random);
  if (how < 7) return MutateSizes(trial, random);
  if (how < 9) return MutateShape(trial, random);
  if (how < 11) return MutateTypes(trial, random);
  MutateValues(trial, random);
}

std::string FaultOfMessage(const std::string& message, std::string_view file) {
  // From the standard library, or from a check that the shape function should have made first.
  for (const char* words : {"std::", "vector::", "basic_string", "_M_", "map::", "filesystem error",
                            "no kernel for", "was read as", "the schema ", "leaves its "}) {
    if (message.contains(words) && !file.contains(words)) return Format("it says \"{}\"", words);
  }
  if (std::ranges::any_of(message, [](unsigned char c) { return c < ' ' || c == 127; }))
    return "it has a control character";
  return message.size() > 4000 ? "it is long" : "";
}

}  // namespace doppio::test
