#pragma once

#include <cstdint>

#include "doppio/operators/elementwise/formulas.h"

// What the two devices know of ElementwiseChain. Its argument `steps` has three numbers for each
// step: the formula, and the inputs that are its first and last operand.
namespace doppio::chain {

using namespace scalar::formulas;

// The operators whose formulas have no constants.
inline constexpr const char* kNames[] = {"Add",     "Sub",  "Mul",      "Div",      "Relu",
                                         "Sigmoid", "Tanh", "Exp",      "Log",      "Sqr",
                                         "Sqrt",    "Abs",  "Negative", "Softplus", "Swish"};
using Formulas = TypeList<AddFn, SubFn, MulFn, DivFn, ReluFn, SigmoidFn, TanhFn, ExpFn, LogFn,
                          SqrFn, SqrtFn, AbsFn, NegativeFn, SoftplusFn, SwishFn>;

// In place of an input's number: the result of the step before.
inline constexpr int64_t kCarried = -1;

inline constexpr int kMaxInputs = 16;
// They are a kernel's arguments.
inline constexpr int kMaxStepsOnGpu = 1024;

}  // namespace doppio::chain
