#include "tools/cli/generate.h"

#include <algorithm>
#include <random>

#include "doppio/core/registry.h"
#include "doppio/proto/doppio.pb.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace doppio::cli {
namespace {

Tensor Integers(const TensorType& type, int64_t low, int64_t high, std::mt19937& engine) {
  Tensor values(DataType::kInt64, type.shape);
  std::generate_n(values.mutable_data<int64_t>(), values.numel(), [&] {
    return std::uniform_int_distribution<int64_t>(low, std::max(low, high))(engine);
  });
  return values.To(type.dtype);
}

bool HasPort(const OperatorDef& op, const char* name) {
  return std::ranges::contains(FindOperator(op.type()).schema.inputs().list, name,
                               &Schema::Port::name);
}

const std::string& RoleOf(const OperatorDef& op, int position) {
  return FindOperator(op.type()).schema.inputs().at(position).name;
}

// Values for one of the InputCandidates.
Tensor MakeInput(const std::string& role, const TensorType& type,
                 const std::map<int, TensorType>& known, std::mt19937& engine) {
  if (role == "lengths") return Integers(type, FLAGS_ids_per_example, 0, engine);
  if (role == "indices" && !known.begin()->second.shape.empty())
    return Integers(type, 0, known.begin()->second.shape[0] - 1, engine);
  return Generate(type.dtype, type.shape, engine);
}

}  // namespace

std::vector<TensorType> InputCandidates(const OperatorDef& op, int position,
                                        const std::map<int, TensorType>& known) {
  const std::string& role = RoleOf(op, position);
  const int64_t batch = FLAGS_batch_size;
  const bool pools = HasPort(op, "lengths");
  const int64_t positions = pools ? Product(Dims{batch, FLAGS_ids_per_example}) : batch;
  if (role == "lengths") return {{DataType::kInt32, {batch}}};
  if (role == "weights" && pools) return {{DataType::kFloat, {positions}}};
  if (known.empty()) return {};
  const TensorType& other = known.begin()->second;
  if (role == "indices" && !other.shape.empty()) return {{DataType::kInt64, {positions}}};
  std::vector<TensorType> candidates;
  for (int d = other.shape.size() - 1; d >= 0; --d)
    candidates.push_back({other.dtype, {batch, other.shape[d]}});
  candidates.push_back(other);
  candidates.push_back({DataType::kInt32, {batch}});  // class labels
  return candidates;
}

bool PassesTypeCheck(const Net& net) {
  try {
    net.CheckTypes();
    return true;
  } catch (const Error&) {
    return false;
  }
}

NamedTensors GenerateInputs(const NetDef& def, const Net& net, Workspace& workspace) {
  DOPPIO_ENFORCE(FLAGS_batch_size > 0 && FLAGS_ids_per_example > 0,
                 "--batch_size and --ids_per_example must be positive");
  NamedTensors made;
  std::mt19937 engine(1);
  int checked = 0;
  for (const Net::Input& input : net.inputs()) {
    if (!workspace.CreateBlob(input.name).empty()) continue;
    const OperatorDef& op = def.op(input.first_reader);
    std::map<int, TensorType> known;
    for (int i = 0; i < op.input_size(); ++i) {
      const Blob& blob = workspace.CreateBlob(op.input(i));
      if (!blob.empty()) known[i] = blob.tensor().type();
    }
    // Checking the whole net for each of many tables would take quadratic time.
    const bool is_lookup = known.contains(0) && HasPort(op, "indices");
    constexpr int kMostChecked = 500;
    DOPPIO_ENFORCE(is_lookup || ++checked <= kMostChecked,
                   "more than {} inputs are missing, too many to make up; give them in files",
                   kMostChecked);
    const auto written = is_lookup ? std::map<std::string, TensorType>() : net.CheckTypes();
    for (int i = 0; i < op.input_size(); ++i) {
      if (written.contains(op.input(i))) known.emplace(i, written.at(op.input(i)));
    }
    const int position = std::ranges::find(op.input(), input.name) - op.input().begin();
    for (const TensorType& type : InputCandidates(op, position, known)) {
      workspace.Feed(input.name, MakeInput(RoleOf(op, position), type, known, engine));
      if (is_lookup || PassesTypeCheck(net)) break;
      workspace.Feed(input.name, {});
    }
    if (!workspace.CreateBlob(input.name).empty())
      made.emplace_back(input.name, workspace.Fetch(input.name));
  }
  return made;
}

}  // namespace doppio::cli
