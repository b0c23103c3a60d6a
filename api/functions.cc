#include "doppio/api/functions.h"

#include "doppio/core/net.h"
#include "doppio/core/net_writer.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

Tensor ReduceSide(const char* type, const Tensor& x, int dims, const Tensor& lengths) {
  std::vector<Tensor> inputs = {x};
  if (lengths.defined()) inputs.push_back(lengths);
  return Apply(type, inputs, {{"num_reduce_dim", dims}})[0];
}

Tensor ReduceAxes(const char* type, const Tensor& x, const std::vector<int64_t>& axes, bool keep) {
  return Apply(type, {x}, {{"axes", axes}, {"keepdims", keep}})[0];
}

Names Numbered(char letter, size_t count) {
  Names names(count);
  for (size_t i = 0; i < count; ++i) names[i] = Format("{}{}", letter, i);
  return names;
}

}  // namespace

std::vector<Tensor> Apply(const std::string& type, const std::vector<Tensor>& inputs,
                          const Args& args, int num_outputs, std::optional<Device> device) {
  DOPPIO_ENFORCE(num_outputs >= 0, "{}: it cannot have {} outputs", Escape(type), num_outputs);
  const Names in = Numbered('x', inputs.size()), out = Numbered('y', num_outputs);
  NetSpec net;
  net.Add(type, in, out, args);
  Workspace workspace;
  for (size_t i = 0; i < inputs.size(); ++i) workspace.Feed(in[i], inputs[i]);
  NetOptions options;
  options.device = device.value_or(inputs.empty() ? Device::Cpu() : inputs[0].device());
  workspace.RunNetOnce(net, options);
  std::vector<Tensor> outputs(out.size());
  for (size_t i = 0; i < out.size(); ++i) outputs[i] = workspace.Fetch(out[i]);
  return outputs;
}

#define DOPPIO_SIDE_REDUCTION(Name)                               \
  Tensor Name(const Tensor& x, int dims, const Tensor& lengths) { \
    return ReduceSide(#Name, x, dims, lengths);                   \
  }
DOPPIO_SIDE_REDUCTION(ReduceFrontSum)
DOPPIO_SIDE_REDUCTION(ReduceFrontMean)
DOPPIO_SIDE_REDUCTION(ReduceFrontMax)
DOPPIO_SIDE_REDUCTION(ReduceBackSum)
DOPPIO_SIDE_REDUCTION(ReduceBackMean)
DOPPIO_SIDE_REDUCTION(ReduceBackMax)

#define DOPPIO_AXIS_REDUCTION(Name)                                               \
  Tensor Name(const Tensor& x, const std::vector<int64_t>& axes, bool keepdims) { \
    return ReduceAxes(#Name, x, axes, keepdims);                                  \
  }
DOPPIO_AXIS_REDUCTION(ReduceSum)
DOPPIO_AXIS_REDUCTION(ReduceMean)
DOPPIO_AXIS_REDUCTION(ReduceMax)
DOPPIO_AXIS_REDUCTION(ReduceMin)
DOPPIO_AXIS_REDUCTION(ReduceL1)
DOPPIO_AXIS_REDUCTION(ReduceL2)

Tensor PermutePooledEmbs(const Tensor& pooled, const std::vector<int64_t>& dims,
                         const std::vector<int64_t>& permute, bool allow_duplicates) {
  return Apply("PermutePooledEmbs", {pooled},
               {{"dims", dims}, {"permute", permute}, {"allow_duplicates", allow_duplicates}})[0];
}

Tensor PermutePooledEmbs(const Tensor& pooled, const Tensor& offset_dim_list,
                         const Tensor& permute_list, const Tensor& inv_offset_dim_list,
                         const Tensor& inv_permute_list, bool allow_duplicates) {
  return Apply("PermutePooledEmbs",
               {pooled, offset_dim_list, permute_list, inv_offset_dim_list, inv_permute_list},
               {{"allow_duplicates", allow_duplicates}})[0];
}

std::vector<Tensor> AllToOneDevice(const std::vector<Tensor>& tensors, Device device) {
  std::vector<Tensor> moved(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) moved[i] = tensors[i].To(device);
  return moved;
}

Tensor MergePooledEmbeddings(const std::vector<Tensor>& pooled, Device device, int cat_dim) {
  return Apply("MergePooledEmbeddings", pooled, {{"cat_dim", cat_dim}}, 1, device)[0];
}

Tensor SumReduceToOne(const std::vector<Tensor>& tensors, Device device) {
  return Apply("SumReduceToOne", tensors, {}, 1, device)[0];
}

}  // namespace doppio
