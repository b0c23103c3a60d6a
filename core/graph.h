#pragma once

#include <string>
#include <vector>

#include "doppio/core/arguments.h"
#include "doppio/core/gradient.h"
#include "doppio/core/tensor.h"

namespace doppio {

// What a fusion sees of a net that a Predictor is optimizing, and how it rewrites it. Operators
// keep their numbers until the fusion returns.
class Graph {
 public:
  using Names = std::vector<std::string>;

  // An internal operator that takes the place of others.
  struct Fused {
    std::string type;
    Names inputs = {};
    Names outputs = {};
    GradientBuilder::Args args = {};
    // Whether it may refuse what they would take. They then run after all, so it needs no error
    // messages of its own and only has to serve the common case. It must not change its inputs.
    bool may_decline = true;
  };

  virtual int size() const = 0;
  // Whether `op` is an operator of this type that is not fused yet. -1 is none.
  virtual bool Is(int op, std::string_view type) const = 0;
  virtual Device device(int op) const = 0;
  virtual Names inputs(int op) const = 0;
  virtual Names outputs(int op) const = 0;
  virtual Arguments args(int op) const = 0;

  // The operator that wrote what `op` reads, or -1.
  virtual int Producer(int op, int input) const = 0;
  // The one operator that reads the first output of `op`, or -1 if others do too, or the caller.
  virtual int SoleReader(int op) const = 0;
  // The last operator that reads that output: size() if the caller does, and -1 if none does.
  virtual int LastReader(int op, int output) const = 0;
  // The value of an input that no run changes, or null.
  virtual const Tensor* Constant(int op, int input) const = 0;
  // Returns its name.
  virtual std::string AddConstant(const std::string& stem, Tensor value) = 0;

  // Replaces `ops`, in rising order, by one operator where the last one is. Does nothing and
  // returns false if that could change a result: if an input is overwritten on the way there, or a
  // value that disappears or comes later is needed by others. Also if they are not all on one
  // device, or the fused operator has no kernel for it.
  virtual bool Fuse(const std::vector<int>& ops, const Fused& fused) = 0;

 protected:
  ~Graph() = default;
};

// Registers a family's fusion. Those of a lower stage get the first pick.
class FusionRegistration {
 public:
  FusionRegistration(int stage, void (*fusion)(Graph&)) noexcept;
};

}  // namespace doppio
