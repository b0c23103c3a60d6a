// The elementwise formulas, for single values and for vectors alike. formulas.h includes this file
// for CUDA, and map_kernels.cc for each instruction set. A formula lists its inputs in the order of
// its operator's, and has its place in AllFormulas at the end.

// Arithmetic.

// a / b. An integer quotient is rounded toward 0 and wraps around, and no divisor traps.
template <class V>
DOPPIO_HD V Quotient(V a, V b) {
  if constexpr (std::is_integral_v<LaneType<V>>) {
    const auto negates = b == Like(b, -1);
    const V quotient = DivideWhole(a, IfThenElse(Or(negates, b == Like(b, 0)), Like(b, 1), b));
    return IfThenElse(negates, Neg(quotient), quotient);
  } else {
    return a / b;
  }
}

struct AddFn : Takes<2, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return Add(a, b);
  }
};

struct SubFn : Takes<2, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return Sub(a, b);
  }
};

struct MulFn : Takes<2, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return Mul(a, b);
  }
};

struct DivFn : Takes<2, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return Quotient(a, b);
  }
};

struct DivisorGradientFn : Takes<3, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V dc, V b, V c) const {
    return Neg(dc) * c / b;
  }
};

// The remainder by alpha, plus beta if their signs differ.
struct ModFn : Takes<1, IndexTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    const V rest = Sub(x, Mul(Quotient(x, Like(x, alpha)), Like(x, alpha)));
    const auto opposed = alpha.whole < 0 ? rest > Like(x, 0) : rest < Like(x, 0);
    return IfThenElse(opposed, Add(rest, Like(x, beta)), rest);
  }
};

struct NegativeFn : Takes<1, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Neg(x);
  }
};

struct AbsFn : Takes<1, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Abs(x);
  }
};

struct SignFn : Takes<1, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return IfThenElse(x > Like(x, 0), Like(x, 1),
                      IfThenElse(x < Like(x, 0), Like(x, -1), Like(x, 0)));
  }
};

struct AbsGradientFn : Takes<2, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x, V dy) const {
    return IfThenElse(x == Like(x, 0), Like(x, 0), IfThenElse(x > Like(x, 0), dy, Neg(dy)));
  }
};

struct ScaleFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return x * Like(x, alpha);
  }
};

struct SqrFn : Takes<1, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Mul(x, x);
  }
};

struct CubeFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return x * x * x;
  }
};

struct ReciprocalFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Like(x, 1) / x;
  }
};

struct SqrtFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Sqrt(x);
  }
};

struct RsqrtFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Rsqrt(x);
  }
};

struct RsqrtGradientFn : Takes<2, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V dy, V y) const {
    return Like(y, -0.5) * dy * y * y * y;
  }
};

struct PowFn : Takes<2, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x, V y) const {
    return Pow(x, y);
  }
};

struct FixedPowFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Pow(x, Like(x, alpha));
  }
};

struct ExpFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Exp(x);
  }
};

struct LogFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Log(x);
  }
};

// Bounds and selection.

// NaN passes, and `low` wins over `high`.
template <class V>
DOPPIO_HD V Bounded(V x, V low, V high) {
  const V capped = IfThenElse(x > high, high, x);
  return IfThenElse(capped < low, low, capped);
}

struct ClipFn : Takes<1, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return Bounded(x, Like(x, alpha), Like(x, beta));
  }
};

struct ClipGradientFn : Takes<2, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V y, V dy) const {
    return IfThenElse(And(y > Like(y, alpha), y < Like(y, beta)), dy, Like(y, 0));
  }
};

struct ReplaceNaNFn : Takes<1, FloatTypes> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return IfThenElse(IsNaN(x), Like(x, alpha), x);
  }
};

// Of Max and Min, for one of their inputs.
struct ExtremumGradientFn : Takes<3, NumberTypes> {
  template <class V>
  DOPPIO_HD V operator()(V y, V dy, V x) const {
    return IfThenElse(x == y, dy, Like(x, 0));
  }
};

// Comparisons and logic.

struct EqualFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return a == b;
  }
};

struct UnequalFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return Not(a == b);
  }
};

struct LessFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return a < b;
  }
};

struct LessOrEqualFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return a <= b;
  }
};

struct GreaterFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return a > b;
  }
};

struct GreaterOrEqualFn : Takes<2, ComparableTypes, true> {
  template <class V>
  DOPPIO_HD auto operator()(V a, V b) const {
    return a >= b;
  }
};

struct AndFn : Takes<2, TypeList<bool>> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return a & b;
  }
};

struct OrFn : Takes<2, TypeList<bool>> {
  template <class V>
  DOPPIO_HD V operator()(V a, V b) const {
    return a | b;
  }
};

struct NotFn : Takes<1, TypeList<bool>> {
  template <class V>
  DOPPIO_HD V operator()(V x) const {
    return x ^ Like(x, 1);
  }
};

#include "doppio/operators/elementwise/activations.inc"

using AllFormulas =
    TypeList<AddFn, SubFn, MulFn, DivFn, DivisorGradientFn, ModFn, NegativeFn, AbsFn, SignFn,
             AbsGradientFn, ScaleFn, SqrFn, CubeFn, ReciprocalFn, SqrtFn, RsqrtFn, RsqrtGradientFn,
             PowFn, FixedPowFn, ExpFn, LogFn, ClipFn, ClipGradientFn, ReplaceNaNFn,
             ExtremumGradientFn, EqualFn, UnequalFn, LessFn, LessOrEqualFn, GreaterFn,
             GreaterOrEqualFn, AndFn, OrFn, NotFn, ReluFn, ReluGradientFn, LeakyReluFn,
             LeakyReluGradientFn, EluFn, EluGradientFn, SigmoidFn, SigmoidGradientFn, TanhFn,
             TanhGradientFn, LogitFn, LogitGradientFn, SoftplusFn, SoftplusGradientFn, SwishFn,
             SwishGradientFn, GeluFn, GeluGradientFn, FastGeluFn, FastGeluGradientFn>;
