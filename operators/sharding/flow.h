#pragma once

#include <map>
#include <string>
#include <vector>

#include "doppio/core/net_writer.h"
#include "doppio/core/summary.h"

namespace doppio::sharding {

// A net as values that are each written once, with the types that they have for one sample of its
// inputs.
class Flow {
 public:
  struct Value {
    const Dims& shape() const { return type.shape; }

    std::string name;
    bool known = false;
    TensorType type;
    int writer = -1;  // -1 for an input of the net
    std::vector<int> readers;
    // Whether it is an output of the net; and whether it is that, or what the next run starts with.
    bool is_output = false;
    bool lasts = false;
  };
  struct Step {
    const OperatorDef* op;
    std::vector<const Value*> inputs;
    std::vector<const Value*> outputs;
  };

  // `net` must outlive it.
  Flow(const NetDef& net, const NetSummary& summary);
  Flow(const Flow&) = delete;

  int size() const { return steps_.size(); }
  const Step& step(int op) const { return steps_[op]; }
  std::string label(int op) const;
  const std::vector<Value>& values() const { return values_; }
  // The blob's value before the net runs; null if the net does not read that.
  const Value* Input(const std::string& blob) const;

 private:
  std::vector<Value> values_;
  std::vector<Step> steps_;
  std::map<std::string, const Value*> inputs_;
};

}  // namespace doppio::sharding
