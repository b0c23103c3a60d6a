#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "doppio/core/operator.h"

namespace doppio {

// Runs `Inner` on inputs from any devices. A GPU reads a peer's memory where it lies, and whatever
// else is not on the operator's device goes through a copy. The `kLists` inputs after the first
// stay on the host.
template <class Inner, int kLists = 0>
class FromAnyDevice final : public Operator<typename Inner::ContextType> {
 public:
  using Context = typename Inner::ContextType;

  explicit FromAnyDevice(const Arguments& args) : inner_(MakeInner(args)) {}

  void Plan(const Operands& io, Context& context) override {
    inputs_.clear();
    peers_.clear();
    staged_.resize(io.num_inputs());
    for (int i = 0; i < io.num_inputs(); ++i) {
      const Tensor& input = io.input(i);
      const bool stays = (i > 0 && i <= kLists) || input.device() == context.device() ||
                         AddPeer(context, input.device());
      if (!stays) staged_[i].Resize(input.dtype(), input.shape(), context.device());
      inputs_.push_back(stays ? &input : &staged_[i]);
    }
    output_ = &io.output(0);
    inner_.Plan(Near(), context);
  }

  void Run(const Operands& io, Context& context) override {
    for (int i = 0; i < io.num_inputs(); ++i) {
      if (inputs_[i] == &staged_[i]) staged_[i].CopyFrom(io.input(i));
    }
    // The peers have written their inputs before these are read, and do not reuse them until then.
    if constexpr (kOnGpu) {
      for (const Device peer : peers_) OrderAfter(context.device(), peer);
    }
    inner_.Run(Near(), context);
    if constexpr (kOnGpu) {
      for (const Device peer : peers_) OrderAfter(peer, context.device());
    }
  }

 private:
  static constexpr bool kOnGpu = std::is_same_v<Context, CUDAContext>;

  static Inner MakeInner([[maybe_unused]] const Arguments& args) {
    if constexpr (std::is_constructible_v<Inner, const Arguments&>) {
      return Inner(args);
    } else {
      return Inner();
    }
  }

  // Returns whether `other` is one.
  bool AddPeer([[maybe_unused]] Context& context, Device other) {
    if (std::ranges::count(peers_, other) > 0) return true;
    if constexpr (kOnGpu) {
      if (!other.is_cpu() && ReachesPeer(context.device(), other)) peers_.push_back(other);
    }
    return !peers_.empty() && peers_.back() == other;
  }

  Operands Near() const { return {inputs_, {&output_, 1}, {}, {}}; }

  Inner inner_;
  std::vector<const Tensor*> inputs_;
  Tensor* output_ = nullptr;
  std::vector<Tensor> staged_;
  std::vector<Device> peers_;
};

}  // namespace doppio
