#include "doppio/tests/fusions/model.h"

#include <numeric>

#include "doppio/tests/support/nets.h"
#include "doppio/utils/text.h"

namespace doppio::test {

using enum DataType;

std::string Model::AddLookup(int64_t batch, int64_t width, int64_t longest, const std::string& type,
                             DataType dtype) {
  std::string name = Format("p{}", lines.size());
  Tensor table = random.Uniform(dtype, {9, width});
  if (const size_t at = type.find("Fused"); at != type.npos)
    table = RunOp({}, "FloatTo" + type.substr(at) + "Quantized", {table});
  weights.emplace_back(name + "_table", table);
  const auto index_type = [&] { return random.Int(0, 1) ? kInt32 : kInt64; };
  const Tensor lengths = random.Uniform(index_type(), {batch}, longest == 1, longest);
  const std::vector<double> values = Values(lengths);
  const int64_t count = std::accumulate(values.begin(), values.end(), 0.0);
  inputs.emplace_back(name + "_ids", random.Uniform(index_type(), {count}, 0, 8));
  inputs.emplace_back(name + "_lengths", lengths);
  const bool weighted = type.contains("Weighted");
  const std::string factors = weighted ? AddInput(random.Uniform(dtype, {count})) + "," : "";
  lines.push_back(Format("{0} {1}_table,{2}{1}_ids,{1}_lengths {1}", type, name, factors));
  return name;
}

std::string Model::AddInput(Tensor value) {
  return inputs.emplace_back(Format("x{}", inputs.size()), std::move(value)).first;
}

void Model::AddPermute(const std::string& input, const std::vector<int64_t>& dims,
                       NamedTensors* lists) {
  const std::vector<int64_t> order = random.Permutation(dims.size());
  if (!lists) {
    const auto text = [](const std::vector<int64_t>& values) {
      std::string list;
      for (const int64_t value : values) list += Format("{}{}", list.empty() ? "" : ",", value);
      return list;
    };
    lines.push_back(
        Format("PermutePooledEmbs {} y dims=[{}] permute=[{}]", input, text(dims), text(order)));
    return;
  }
  std::vector<int64_t> offsets = {0}, new_offsets = {0}, inverse(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    offsets.push_back(offsets.back() + dims[i]);
    new_offsets.push_back(new_offsets.back() + dims[order[i]]);
    inverse[order[i]] = i;
  }
  int count = 0;
  for (const std::vector<int64_t>& list : {offsets, order, new_offsets, inverse})
    lists->emplace_back(Format("list{}", count++), Tensor::From<int64_t>({std::ssize(list)}, list));
  lines.push_back(Format("PermutePooledEmbs {},list0,list1,list2,list3 y", input));
}

Tensor& Model::input(const std::string& name) {
  return std::ranges::find(inputs, name, &NamedTensors::value_type::first)->second;
}

Predictor Model::Make(std::optional<Device> device, bool optimize) const {
  NetDef net;
  for (const std::string& line : lines) {
    const bool placed = line[1] == ':';
    OperatorDef& op = *net.add_op() = MakeNet({line.substr(placed ? 2 : 0)}).op(0);
    op.mutable_device_option()->set_device_type(PROTO_CUDA);
    op.mutable_device_option()->set_device_id(placed ? line[0] - '0' : 0);
  }
  std::vector<std::string> names;
  for (const auto& [name, tensor] : inputs) names.push_back(name);
  PredictorOptions options;
  options.device = device;
  options.optimize = optimize;
  options.output_device = Device::Cpu();
  return {net, weights, names, {"y"}, options};
}

Tensor Model::Expected() const { return Make(Device::Cpu(), false).Run(inputs)[0]; }

std::string Model::Check(Device device, double tolerance) const {
  std::vector<Tensor> outputs;
  std::vector<std::string> types;
  for (const OperatorProfile& op : Make(device).Profile(inputs, outputs)) types.push_back(op.type);
  EXPECT_TRUE(Close(outputs[0], Expected(), tolerance)) << Join(lines, "\n");
  return Join(types, " ");
}

}  // namespace doppio::test
