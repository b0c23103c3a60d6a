#pragma once

#include <map>
#include <string>
#include <vector>

#include "doppio/core/net_writer.h"
#include "doppio/core/tensor.h"

namespace doppio::sharding {

// A net as values that are each written once, with the types that they have for one sample of its
// inputs. Only small tensors of integers are computed, so no table is ever made.
class Flow {
 public:
  struct Value {
    bool known() const { return sample.defined(); }
    const Dims& shape() const { return sample.shape(); }

    std::string name;
    // Undefined if its type cannot be told. Unless `is_real`, it holds one zero in every place.
    Tensor sample;
    bool is_real = false;
    int writer = -1;  // -1 for an input of the net
    std::vector<int> readers;
    bool is_last = false;  // of its blob
    // Whether it is an output of the net; and whether it is that, or what the next run starts with.
    bool is_output = false;
    bool lasts = false;
  };
  struct Step {
    const OperatorDef* op;
    std::vector<const Value*> inputs;
    std::vector<const Value*> outputs;
  };

  // `net` must outlive it. Fails as a run would if the types do not fit.
  Flow(const NetDef& net, const std::map<std::string, Tensor>& given);
  Flow(const Flow&) = delete;

  int size() const { return steps_.size(); }
  const Step& step(int op) const { return steps_[op]; }
  std::string label(int op) const;
  const std::vector<Value>& values() const { return values_; }
  // The blob's value before the net runs; null if the net does not read that.
  const Value* Input(const std::string& blob) const;

 private:
  void Infer(int op);

  std::vector<Value> values_;
  std::vector<Step> steps_;
  std::map<std::string, const Value*> inputs_;
};

}  // namespace doppio::sharding
