#pragma once

#include <memory>
#include <span>

#include "doppio/core/registry.h"
#include "doppio/operators/collective/world.h"

// What the collective operators share.
namespace doppio::collective {

// Host memory for MPI to work in. It is pinned if it serves a GPU.
class HostBuffer {
 public:
  // Its contents are unspecified.
  char* Reserve(Device served, int64_t bytes);
  // The tensor's own memory if it is on the host, and otherwise a copy.
  const char* Read(const Tensor& tensor);
  // Lets `write` fill the tensor, through this buffer if it is on a GPU.
  void Write(Tensor& tensor, FunctionRef<void(char*)> write);

 private:
  std::shared_ptr<void> memory_;
  int64_t capacity_ = -1;
};

// What must be the same on all ranks: the operator, its settings, its outputs' names, and its
// inputs' types and shapes but for one axis.
struct Call {
  const char* type;
  const Operands& io;
  std::span<const int64_t> settings = {};
  int free_axis = -1;
};

// World::Meet for an operator.
World::Counts Meet(const Call& call, int64_t value = 0);

// An operator that launches no kernel, so that one class serves both devices.
template <class Context, class Exchange>
class ExchangeOp final : public Operator<Context> {
 public:
  explicit ExchangeOp(const Arguments& args) : args_(args) {}
  void Run(const Operands& io, Context&) override { exchange_.Run(args_, io); }

 private:
  const Arguments& args_;
  Exchange exchange_;
};

// A rank must take part whether or not it needs the result, so each has an effect.
template <class Exchange>
Schema& DefineExchange(Registry& registry, const char* name) {
  registry.ImplementCuda<ExchangeOp<CUDAContext, Exchange>>(name);
  return registry.Define<ExchangeOp<CPUContext, Exchange>>(name).HasEffect();
}

}  // namespace doppio::collective
