#pragma once

#include <cmath>
#include <cstdint>

#include "doppio/core/data_type.h"
#include "doppio/core/scalar_math.h"

namespace doppio {

// A number that converts to floats and to integers, losing no digits on the way to either.
struct Constant {
  template <class T>
  DOPPIO_HD explicit operator T() const {
    return std::is_integral_v<T> ? static_cast<T>(whole) : static_cast<T>(real);
  }

  double real = 0;
  int64_t whole = 0;
};

// What a formula knows of its operator's arguments.
struct Constants {
  Constant alpha;
  Constant beta;
};

// The base of a formula of `kInputs` values, all of one of the given types.
template <int kInputs, class AllowedTypes, bool kIsPredicate = false>
struct Takes : Constants {
  static constexpr int kArity = kInputs;
  using Types = AllowedTypes;
  template <class T>
  using Result = std::conditional_t<kIsPredicate, bool, T>;
};

using ComparableTypes = TypeList<float, double, Half, BFloat16, int32_t, int64_t, bool>;

namespace scalar::formulas {

// The twins of the functions that formulas take from Highway and from simd_math-inl.h.

template <class T>
using LaneType = T;

DOPPIO_HD inline bool Not(bool x) { return !x; }
DOPPIO_HD inline bool And(bool a, bool b) { return a && b; }
DOPPIO_HD inline bool Or(bool a, bool b) { return a || b; }

template <class T>
DOPPIO_HD T Neg(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

// clang-format off
template <class T> DOPPIO_HD T DivideWhole(T a, T b) { return a / b; }
template <class T> DOPPIO_HD bool IsNaN(T x) { return std::isnan(x); }
template <class T> DOPPIO_HD T Rsqrt(T x) { return 1 / Sqrt(x); }
template <class T> DOPPIO_HD T Expm1(T x) { return std::expm1(x); }
template <class T> DOPPIO_HD T Sigmoid(T x) { return 1 / (1 + std::exp(-x)); }
template <class T> DOPPIO_HD T Tanh(T x) { return std::tanh(x); }
template <class T> DOPPIO_HD T Erfc(T x) { return std::erfc(x); }
template <class T> DOPPIO_HD T Pow(T x, T y) { return std::pow(x, y); }
// clang-format on

#include "doppio/operators/elementwise/formulas.inc"

}  // namespace scalar::formulas

// A formula as a value, which names it to every device and instruction set.
struct Formula {
  int id = 0;  // its position in AllFormulas
  Constants constants;
};

template <class F, class... All>
consteval int IdIn(TypeList<All...>) {
  static_assert((std::is_same_v<F, All> || ...), "the formula is missing from AllFormulas");
  int id = 0;
  (void)((std::is_same_v<F, All> || (++id, false)) || ...);
  return id;
}

template <class F>
inline constexpr int kFormulaId = IdIn<F>(scalar::formulas::AllFormulas{});

template <class F>
Formula FormulaOf(Constant alpha = {}, Constant beta = {}) {
  return {kFormulaId<F>, {alpha, beta}};
}

}  // namespace doppio
