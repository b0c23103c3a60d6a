#include "tools/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <limits>
#include <random>
#include <set>
#include <tuple>
#include <utility>

#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/flags.h"

namespace doppio::cli {
namespace {

NamedTensors ReadAll(const std::string& paths) {
  NamedTensors tensors;
  std::set<std::string> names;
  for (const std::string& path : Paths(paths)) {
    for (auto& named : ReadTensors(path)) {
      DOPPIO_ENFORCE(names.insert(named.first).second, "{}: {} is given twice", Escape(path),
                     Quote(named.first));
      tensors.push_back(std::move(named));
    }
  }
  return tensors;
}

Dims ParseDims(const std::string& text) {
  Dims dims;
  for (std::string& item : Split(text, ',')) {
    std::erase(item, ' ');
    int64_t size = 0;
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), size);
    DOPPIO_ENFORCE(error == std::errc() && end == item.data() + item.size(),
                   "--input_dims has {}, which is not a size", Quote(item));
    dims.push_back(size);
  }
  return dims;
}

DataType ParseType(const std::string& name) {
  const std::optional<DataType> dtype = DataTypeFromName(name);
  if (!dtype) Fail("--input_type has {}, which is not a type such as float or int64", Quote(name));
  return *dtype;
}

}  // namespace

std::vector<std::string> Paths(const std::string& list) {
  std::error_code ignored;
  return std::filesystem::exists(list, ignored) ? std::vector{list} : Split(list, ',');
}

Tensor Generate(DataType dtype, const Dims& shape, std::mt19937& engine) {
  Tensor tensor(DataType::kFloat, shape);
  std::generate_n(tensor.mutable_data<float>(), tensor.numel(),
                  [&] { return IsFloating(dtype) ? (engine() >> 8) * 0x1p-24F : 0; });
  return tensor.To(dtype);
}

NamedTensors ReadWeights() { return ReadAll(FLAGS_weights); }

NamedTensors ReadInputs() {
  const std::vector<std::string> names = Split(FLAGS_input, ',');
  DOPPIO_ENFORCE(std::set(names.begin(), names.end()).size() == names.size(),
                 "--input has a name twice");
  if (names.empty()) {
    DOPPIO_ENFORCE(!IsGiven("input_dims"), "--input_dims needs --input, which names the inputs");
    return ReadAll(FLAGS_input_file);
  }
  const bool generated = FLAGS_input_file.empty();
  DOPPIO_ENFORCE(generated == IsGiven("input_dims"),
                 "--input needs either --input_file or --input_dims");
  std::vector<std::string> sources =
      generated ? Split(FLAGS_input_dims, ';') : Paths(FLAGS_input_file);
  if (sources.empty()) sources.emplace_back();  // one scalar
  const std::vector<std::string> types = Split(FLAGS_input_type, ';');
  DOPPIO_ENFORCE(sources.size() == names.size(), "--input has {} names, but {} has {}",
                 names.size(), generated ? "--input_dims" : "--input_file", sources.size());
  DOPPIO_ENFORCE(types.size() == 1 || types.size() == names.size(),
                 "--input has {} names, but --input_type has {}", names.size(), types.size());
  NamedTensors inputs;
  std::mt19937 engine(1);
  for (size_t i = 0; i < names.size(); ++i) {
    Tensor& tensor = inputs.emplace_back(names[i], Tensor()).second;
    if (generated) {
      AboutFile(names[i], [&] {
        tensor = Generate(ParseType(types[i % types.size()]), ParseDims(sources[i]), engine);
      });
    } else {
      tensor = ReadTensor(sources[i]);
    }
  }
  return inputs;
}

std::vector<std::string> BatchFiles() {
  std::vector<std::string> files;
  if (FLAGS_batches.empty()) return files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(FLAGS_batches, error)) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    const std::string extension = entry.path().extension();
    if (!hidden && (extension == ".npz" || extension == ".safetensors"))
      files.push_back(entry.path());
  }
  DOPPIO_ENFORCE(!files.empty(), "{}: {}", Escape(FLAGS_batches),
                 error ? error.message() : "the folder has no .npz or .safetensors files");
  std::ranges::sort(files);
  return files;
}

NamedTensors ReadInputsAndFirstBatch() {
  NamedTensors inputs = ReadInputs();
  if (FLAGS_batches.empty()) return inputs;
  for (auto& named : ReadTensors(BatchFiles()[0])) inputs.push_back(std::move(named));
  return inputs;
}

Tensor Narrowed(const Tensor& tensor) {
  if (tensor.dtype() == DataType::kDouble) return tensor.To(DataType::kFloat);
  if (tensor.dtype() != DataType::kInt64) return tensor;
  const Tensor on_host = tensor.To(Device::Cpu());
  const bool fits = std::ranges::all_of(on_host.values<int64_t>(), std::in_range<int32_t, int64_t>);
  return fits ? tensor.To(DataType::kInt32) : tensor;
}

TypeSet BestNarrowing(const NetDef& def, Facts known, const std::map<std::string, Tensor>& fed,
                      const SummaryOptions& options) {
  constexpr int kPasses = std::numeric_limits<int>::max();
  const auto first_problem = [&](TypeSet types) {
    for (const auto& [name, tensor] : fed)
      known[name] = BlobFacts::Of(types.contains(tensor.dtype()) ? Narrowed(tensor) : tensor);
    for (const NetSummary::Finding& finding : Summarize(def, known, options).findings) {
      if (finding.is_problem && finding.op >= 0) return finding.op;
    }
    return kPasses;
  };
  TypeSet best = DataType::kDouble;
  int furthest = first_problem(best);
  constexpr TypeSet kAsGiven = DataType::kFloat;  // which is narrow already
  for (const TypeSet types :
       {kAsGiven, TypeSet(DataType::kInt64), TypeSet(TypeList<double, int64_t>{})}) {
    if (furthest == kPasses) break;
    const int reached = first_problem(types);
    if (reached > furthest) std::tie(best, furthest) = std::pair(types, reached);
  }
  return best;
}

}  // namespace doppio::cli
