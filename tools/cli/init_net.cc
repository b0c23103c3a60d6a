#include "tools/cli/init_net.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "doppio/core/net_writer.h"
#include "doppio/core/predictor.h"
#include "doppio/utils/text.h"

namespace doppio::cli {
namespace {

void AddFill(NetDef& net, const char* type, const std::string& name, const Dims& shape,
             ArgValue values) {
  AddOp(net, nullptr, type, {}, {name},
        {{"shape", ArgValue{{shape.begin(), shape.end()}, {}, {}}}, {"values", std::move(values)}});
}

// A net holds only float32, so a float64 tensor is the sum of up to three.
void AddDoubles(NetDef& net, const std::string& name, const Tensor& tensor, FreshNames& names) {
  std::vector<double> rest(tensor.values<double>().begin(), tensor.values<double>().end());
  const auto is_done = [&] { return std::ranges::count(rest, 0) == std::ssize(rest); };
  for (int part = 0; part == 0 || !is_done(); ++part) {
    DOPPIO_ENFORCE(part < 3, "{} has float64 values too large or too small for a net to hold",
                   Quote(name));
    std::vector<float> floats(rest.size());
    for (size_t i = 0; i < rest.size(); ++i) {
      floats[i] =
          part > 0 && rest[i] == 0 ? -0.0F : doppio::Convert<float>(rest[i]);  // which keeps a -0
      rest[i] = std::isfinite(rest[i]) || part > 0 ? rest[i] - floats[i] : 0;
    }
    const std::string blob = part == 0 ? name : names.Make(name + "_rest");
    AddFill(net, "GivenTensorDoubleFill", blob, tensor.shape(), {{}, std::move(floats), {}});
    if (part > 0) AddOp(net, nullptr, "Add", {name, blob}, {name});
  }
}

void AddTensor(NetDef& net, const std::string& name, const Tensor& tensor, FreshNames& names) {
  using enum DataType;
  const DataType dtype = tensor.dtype();
  if (dtype == kDouble) return AddDoubles(net, name, tensor, names);
  // The types with no fill of their own are made wider, and cast.
  const DataType made = IsFloating(dtype)                                      ? kFloat
                        : dtype == kBool || dtype == kInt16 || dtype == kInt32 ? dtype
                        : SizeOf(dtype) < 4                                    ? kInt32
                                                                               : kInt64;
  const Tensor wide = tensor.To(made == kFloat ? kFloat : kInt64);
  ArgValue values;
  if (made == kFloat) {
    values.floats.assign(wide.values<float>().begin(), wide.values<float>().end());
  } else {
    values.ints.assign(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
  }
  AddFill(net,
          made == kFloat   ? "GivenTensorFill"
          : made == kBool  ? "GivenTensorBoolFill"
          : made == kInt16 ? "GivenTensorInt16Fill"
          : made == kInt32 ? "GivenTensorIntFill"
                           : "GivenTensorInt64Fill",
          name, tensor.shape(), std::move(values));
  if (made == dtype) return;
  // Caffe2 knows the types by number, where it has them.
  ArgValue to = {{}, {}, {ToString(dtype)}};
  for (const int number :
       {TensorProto::UINT8, TensorProto::INT8, TensorProto::UINT16, TensorProto::FLOAT16}) {
    if (DataTypeFromProto(number) == dtype) to = {{number}, {}, {}};
  }
  AddOp(net, nullptr, "Cast", {name}, {name}, {{"to", to}});
}

}  // namespace

NetDef InitNetOf(const NamedTensors& tensors) {
  FreshNames names;
  int64_t least_bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    names.Take(name);
    least_bytes += tensor.numel() * (IsFloating(tensor.dtype()) ? 5 : 2);  // with each value's tag
  }
  DOPPIO_ENFORCE(
      least_bytes <= std::numeric_limits<int>::max(),
      "the net would be over 2 GiB, the limit of a NetDef; use .safetensors and --weights");
  NetDef net;
  net.set_name("init");
  for (const auto& [name, tensor] : tensors) {
    AddTensor(net, name, tensor.Contiguous(), names);
    net.add_external_output(name);
  }
  return net;
}

NamedTensors TensorsOf(const NetDef& init, const NetOptions& options) {
  NamedTensors tensors = RunInitNet(init, options);
  if (init.external_output().empty()) return tensors;
  std::set<std::string_view> on_the_way;
  for (const OperatorDef& op : init.op()) on_the_way.insert(op.input().begin(), op.input().end());
  for (const std::string& name : init.external_output()) on_the_way.erase(name);
  std::erase_if(tensors, [&](const auto& blob) { return on_the_way.contains(blob.first); });
  return tensors;
}

}  // namespace doppio::cli
