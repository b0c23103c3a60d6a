#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doppio/api/net_spec.h"
#include "doppio/core/tensor.h"

// Operators as plain functions, with no net; docs/operators.md has their rules. Each runs where its
// first input is, unless it takes a device, and returns new tensors when the work is done. Any
// thread may call them.
namespace doppio {

// Any operator, by name.
std::vector<Tensor> Apply(const std::string& type, const std::vector<Tensor>& inputs,
                          const Args& args = {}, int num_outputs = 1,
                          std::optional<Device> device = {});

// Over the first or the last `dims` dimensions. With `lengths`, each result takes only that many
// of its first values.
Tensor ReduceFrontSum(const Tensor& x, int dims = 1, const Tensor& lengths = {});
Tensor ReduceFrontMean(const Tensor& x, int dims = 1, const Tensor& lengths = {});
Tensor ReduceFrontMax(const Tensor& x, int dims = 1, const Tensor& lengths = {});
Tensor ReduceBackSum(const Tensor& x, int dims = 1, const Tensor& lengths = {});
Tensor ReduceBackMean(const Tensor& x, int dims = 1, const Tensor& lengths = {});
Tensor ReduceBackMax(const Tensor& x, int dims = 1, const Tensor& lengths = {});

// Over `axes`, or all if there are none.
Tensor ReduceSum(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);
Tensor ReduceMean(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);
Tensor ReduceMax(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);
Tensor ReduceMin(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);
Tensor ReduceL1(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);
Tensor ReduceL2(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdims = true);

// Output feature i is input feature permute[i], where feature j is dims[j] wide.
Tensor PermutePooledEmbs(const Tensor& pooled, const std::vector<int64_t>& dims,
                         const std::vector<int64_t>& permute, bool allow_duplicates = false);
// The same with FBGEMM's four lists.
Tensor PermutePooledEmbs(const Tensor& pooled, const Tensor& offset_dim_list,
                         const Tensor& permute_list, const Tensor& inv_offset_dim_list,
                         const Tensor& inv_permute_list, bool allow_duplicates = false);

// From tensors on any devices. AllToOneDevice does not copy those that are there already.
std::vector<Tensor> AllToOneDevice(const std::vector<Tensor>& tensors, Device device);
Tensor MergePooledEmbeddings(const std::vector<Tensor>& pooled, Device device, int cat_dim = 1);
Tensor SumReduceToOne(const std::vector<Tensor>& tensors, Device device);

}  // namespace doppio
