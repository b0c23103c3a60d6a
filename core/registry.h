#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "doppio/core/operator.h"
#include "doppio/core/schema.h"

namespace doppio {

template <class Context>
using OperatorFactory = std::unique_ptr<Operator<Context>> (*)(const Arguments&);

// A registered operator. It lives as long as the process.
struct OperatorEntry {
  explicit OperatorEntry(std::string_view name) : schema(name) {}

  Schema schema;
  OperatorFactory<CPUContext> cpu = nullptr;
  OperatorFactory<CUDAContext> cuda = nullptr;
  bool defined = false;
};

// What a Registration adds operators to.
class Registry {
 public:
  // Starts the schema of a new operator, whose CPU implementation is Op.
  template <class Op>
  Schema& Define(std::string_view name) {
    return Define(name, &Make<Op>);
  }

  // Gives an operator its CUDA implementation.
  template <class Op>
  void ImplementCuda(std::string_view name) {
    ImplementCuda(name, &Make<Op>);
  }

  // The same, for names that share one class and differ in what they pass to its constructor.
  Schema& Define(std::string_view name, OperatorFactory<CPUContext> factory);
  void ImplementCuda(std::string_view name, OperatorFactory<CUDAContext> factory);

  // Says that a shared library, which is loaded when one of them is first needed, defines these
  // operators. The linker's search path finds it. `remedy` ends the error if it is missing.
  void Defer(std::string_view library, std::initializer_list<std::string_view> names,
             std::string_view remedy);

 private:
  template <class Op>
  static std::unique_ptr<Operator<typename Op::ContextType>> Make(const Arguments& args) {
    using Pointer = std::unique_ptr<Operator<typename Op::ContextType>>;
    if constexpr (std::is_constructible_v<Op, const Arguments&>) {
      return Pointer(new Op(args));
    } else {
      return Pointer(new Op());
    }
  }
};

// Registers operators when its file is linked into the program or loaded as a plugin:
//   const Registration kRegistration([](Registry& registry) { registry.Define<...>("Name")...; });
// The function runs at the next lookup, so a clash of names is an Error and not an abort.
class Registration {
 public:
  explicit Registration(void (*add)(Registry&)) noexcept;
};

// These are safe to call from any thread.

// Fails, suggesting a near name, if there is none.
const OperatorEntry& FindOperator(std::string_view name);
// In name order, without the internal ones and those of deferred libraries that are missing.
std::vector<const OperatorEntry*> AllOperators();
// Loads a shared library and registers its operators.
void LoadPlugin(const std::string& path);

}  // namespace doppio
