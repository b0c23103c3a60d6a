#pragma once

#include <cmath>
#include <type_traits>

#include "doppio/utils/host_device.h"

// Highway's vocabulary for single values. A formula that is a template over its value type, and
// uses operators and these names, is written once in an .inc file and included twice: in this
// namespace for CUDA and for reference code, and after simd-inl.h for each CPU instruction set.
namespace doppio::scalar {

// `value` in the type of the first argument.
template <class T, class Value>
DOPPIO_HD T Like(T, Value value) {
  return static_cast<T>(value);
}

template <class T>
DOPPIO_HD T IfThenElse(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// Integers wrap around, as they do in vectors.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

template <class T>
DOPPIO_HD T Add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
DOPPIO_HD T Sub(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
DOPPIO_HD T Mul(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
DOPPIO_HD T MulAdd(T a, T b, T c) {
  return Add(Mul(a, b), c);
}

template <class T>
DOPPIO_HD T Abs(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? Sub(T{0}, x) : x;
  } else {
    return std::fabs(x);
  }
}

template <class T>
DOPPIO_HD T Sqrt(T x) {
  return static_cast<T>(
      std::sqrt(static_cast<std::conditional_t<std::is_integral_v<T>, double, T>>(x)));
}

template <class T>
DOPPIO_HD T Exp(T x) {
  return std::exp(x);
}

template <class T>
DOPPIO_HD T Log(T x) {
  return std::log(x);
}

template <class T>
DOPPIO_HD T Log1p(T x) {
  return std::log1p(x);
}

// NaN if either is.
template <class T>
DOPPIO_HD T MaxOrNaN(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
DOPPIO_HD T MinOrNaN(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace doppio::scalar
