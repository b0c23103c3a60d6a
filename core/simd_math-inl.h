// Elementary functions of float and double vectors, once for each instruction set. Unless its
// comment says otherwise, each is good to a few units in the last place over the whole range, and
// treats infinities, NaN and subnormal numbers as <cmath> does. A lane's result depends on that
// lane alone.

#include <cmath>
#include <limits>

#if defined(DOPPIO_CORE_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_CORE_SIMD_MATH_INL_H_
#undef DOPPIO_CORE_SIMD_MATH_INL_H_
#else
#define DOPPIO_CORE_SIMD_MATH_INL_H_
#endif

#include "doppio/core/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace math_internal {

template <class V>
inline constexpr bool kSingle = std::is_same_v<hn::TFromV<V>, float>;
template <class V>
inline constexpr int kFractionBits = std::numeric_limits<hn::TFromV<V>>::digits - 1;
template <class V>
inline constexpr int kExponentBias = std::numeric_limits<hn::TFromV<V>>::max_exponent - 1;
// Adding this to a small number rounds it, and leaves the integer in the low bits of the sum.
template <class V>
inline constexpr double kRounder = 1.5 * (uint64_t{1} << kFractionBits<V>);
// e^x overflows from here on.
template <class V>
inline constexpr double kExpOverflow = kSingle<V> ? 89 : 710;
// ln 2 in two parts, of which the first times any exponent is exact.
inline constexpr double kLn2High = 0.693145751953125;
inline constexpr double kLn2Low = 1.4286068203094172e-6;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class V>
HWY_INLINE auto Bits(V x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}

template <class V, class Unsigned>
HWY_INLINE V FromBits(Unsigned bits) {
  return hn::BitCast(hn::DFromV<V>(), bits);
}

// Clamps that let NaN through, as x86 does for the second operand.
template <class V>
HWY_INLINE V AtMost(V x, double bound) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2) return hn::Min(Like(x, bound), x);
  return hn::IfThenElse(x > Like(x, bound), Like(x, bound), x);
}

template <class V>
HWY_INLINE V AtLeast(V x, double bound) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2) return hn::Max(Like(x, bound), x);
  return hn::IfThenElse(x < Like(x, bound), Like(x, bound), x);
}

// first + x * (second + x * ...). The coefficients in this file are Chebyshev fits.
template <class V, class... Rest>
HWY_INLINE V Polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Like(x, first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Like(x, first));
  }
}

// x as k ln 2 + r, with k an integer and |r| <= ln 2 / 2.
template <class V>
struct Reduced {
  // 2^(k + offset), or infinity if that is one past the largest exponent.
  HWY_INLINE V Scale() const { return FromBits<V>(hn::ShiftLeft<kFractionBits<V>>(Bits(biased))); }

  V biased;  // its low bits are k + offset + the exponent's bias
  V r;
};

// Reduces `sign` times x, and gives `sign` times r: a negation for free.
template <class V>
HWY_INLINE Reduced<V> Reduce(V x, int offset = 0, int sign = 1) {
  const V rounder = Like(x, kRounder<V> + kExponentBias<V> + offset);
  const V biased = hn::MulAdd(x, Like(x, sign * 1.4426950408889634), rounder);
  const V k = biased - rounder;
  const V rough = hn::NegMulAdd(k, Like(x, sign * kLn2High), x);
  return {biased, hn::NegMulAdd(k, Like(x, sign * kLn2Low), rough)};
}

// (e^r - 1 - r) / r^2 for a reduced r.
template <class V>
HWY_INLINE V ExpSeries(V r) {
  if constexpr (kSingle<V>) {
    return Polynomial(r, 0.5, 0.166665767, 0.0416665542, 0.00836323288, 0.00139262508);
  } else {
    return Polynomial(r, 0.5, 0.16666666666666671, 0.04166666666666667, 0.0083333333333260831,
                      0.0013888888888883711, 0.00019841269875002279, 2.4801587325677462e-5,
                      2.7557255170000887e-6, 2.755727347871858e-7, 2.5105312729622102e-8,
                      2.0914755325893202e-9);
  }
}

// c = r coth(r / 2) for a reduced r. As e^r = (c + r) / (c - r), a function that divides anyway
// needs half the terms of ExpSeries.
template <class V>
HWY_INLINE V CothSeries(V r) {
  if constexpr (kSingle<V>) {
    return Polynomial(r * r, 2, 0.166666547, -0.00276983879);
  } else {
    return Polynomial(r * r, 2, 0.16666666666666661, -0.0027777777777562863, 6.6137564708555082e-5,
                      -1.6534058842837583e-6, 4.1437096880780197e-8);
  }
}

// (2 atanh(s) / s - 2) / z, where z = s^2 <= 0.03.
template <class V>
HWY_INLINE V AtanhSeries(V z) {
  if constexpr (kSingle<V>) {
    return Polynomial(z, 0.66666685, 0.399887784, 0.295800462);
  } else {
    return Polynomial(z, 0.66666666666666697, 0.39999999999899447, 0.28571428626001426,
                      0.22222211130560726, 0.18182889433757516, 0.15331711346672996,
                      0.14616576421644386);
  }
}

// (a + 3) e^(a^2) erfc(a), where u = (a - 3) / (a + 3).
template <class V>
HWY_INLINE V ErfcSeries(V u) {
  if constexpr (kSingle<V>) {
    return Polynomial(u, 1.07400691, -0.883394461, 0.590228418, -0.310466635, 0.119527276,
                      -0.0268364424, -0.00121691781, 0.00307756916, -0.000499675943,
                      -0.000334029803);
  } else {
    return Polynomial(u, 1.0740069070883398, -0.88339445316988236, 0.59022835710408302,
                      -0.31046726190069396, 0.11952776128822829, -0.026827234620668029,
                      -0.0012124166452256254, 0.0030340619471894005, -0.00054830951706667859,
                      -0.00027677741511583703, 0.00010756052074567877, 3.0396044980787459e-5,
                      -1.7467351714932772e-5, -4.7425529145081807e-6, 2.758912994833923e-6,
                      9.8529033080788031e-7, -4.0047638041508263e-7, -2.1593353053488372e-7,
                      4.2057547471072412e-8, 3.7023863025042322e-8, -1.1861455595689899e-9,
                      -2.9181530168128847e-9);
  }
}

}  // namespace math_internal

template <class V>
HWY_INLINE V Exp(V x) {
  using namespace math_internal;
  // 2^k is applied as two factors, so that results near overflow and subnormal ones are right.
  const auto [biased, r] = Reduce(AtMost(x, kExpOverflow<V>), kExponentBias<V>);
  const auto half = hn::ShiftRight<1>(Bits(biased));
  const V first = FromBits<V>(hn::ShiftLeft<kFractionBits<V>>(half));
  const V second = FromBits<V>(hn::ShiftLeft<kFractionBits<V>>(Bits(biased) - half));
  const V power = hn::MulAdd(hn::MulAdd(ExpSeries(r), r * r, r), first, first) * second;
  return hn::IfThenZeroElse(x < Like(x, kSingle<V> ? -104 : -746), power);
}

// e^x - 1. The result for a subnormal x may lose its last bit, and a zero its sign.
template <class V>
HWY_INLINE V Expm1(V x) {
  using namespace math_internal;
  const auto reduced = Reduce(AtLeast(AtMost(x, kExpOverflow<V>), -40), -1);
  const V r = reduced.r;
  const V scale = reduced.Scale();
  const V half = hn::MulAdd(hn::MulAdd(ExpSeries(r), r * r, r), scale, scale - Like(x, 0.5));
  return half + half;
}

template <class V>
HWY_INLINE V Log(V x) {
  using namespace math_internal;
  const V one = Like(x, 1);
  const V least = Like(x, std::numeric_limits<hn::TFromV<V>>::min());
  const bool is_plain = hn::AllTrue(hn::DFromV<V>(), hn::And(x >= least, x < Like(x, kInfinity)));
  V normal = x, offset = Like(x, kRounder<V> + kExponentBias<V>);
  if (HWY_UNLIKELY(!is_plain)) {
    normal = hn::IfThenElse(x < least, x * Like(x, 0x1p64), x);
    offset += hn::IfThenElseZero(x < least, Like(x, 64));
  }

  // normal = 2^k (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto exponent =
      hn::ShiftRight<kFractionBits<V>>(Bits(normal) + (Bits(one) - Bits(Like(x, M_SQRT1_2))));
  const V f =
      FromBits<V>(Bits(normal) + Bits(one) - hn::ShiftLeft<kFractionBits<V>>(exponent)) - one;
  const V k = FromBits<V>(exponent + Bits(Like(x, kRounder<V>))) - offset;

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const V s = f / (f + Like(x, 2));
  const V z = s * s;
  const V small = hn::MulAdd(s, hn::MulSub(z, AtanhSeries(z), f), k * Like(x, kLn2Low));
  const V finite = hn::MulAdd(k, Like(x, kLn2High), small + f);
  if (HWY_LIKELY(is_plain)) return finite;

  const V not_positive = hn::IfThenElse(x == Like(x, 0), Like(x, -kInfinity), Like(x, NAN));
  return hn::IfThenElse(x > Like(x, 0), hn::IfThenElse(x == Like(x, kInfinity), x, finite),
                        not_positive);
}

// 1 / Sqrt(x). A division would wait for the unit that takes the root, so an estimate is refined.
template <class V>
HWY_INLINE V Rsqrt(V x) {
  const V root = hn::Sqrt(x);
  if constexpr (math_internal::kSingle<V>) {
    const V estimate = hn::ApproximateReciprocal(root);
    const V error = hn::NegMulAdd(root, estimate, Like(x, 1));
    const V refined = hn::MulAdd(estimate, hn::MulAdd(error, error, error), estimate);
    return hn::IfThenElse(hn::IsNaN(error), estimate, refined);  // exact for 0 and infinity
  } else {
    return Like(x, 1) / root;
  }
}

// log(1 + x).
template <class V>
HWY_INLINE V Log1p(V x) {
  const V sum = x + Like(x, 1);
  const V lost = (x - (sum - Like(x, 1))) / sum;
  return Log(sum) + hn::IfThenZeroElse(hn::IsNaN(lost), lost);
}

// 1 / (1 + e^-x). A subnormal result may be 0.
template <class V>
HWY_INLINE V Sigmoid(V x) {
  using namespace math_internal;
  const auto reduced = Reduce(AtLeast(AtMost(x, 40), -kExpOverflow<V>), 0, -1);
  const V c = CothSeries(reduced.r);
  const V top = c + reduced.r;
  return top / hn::MulAdd(reduced.Scale(), c - reduced.r, top);
}

template <class V>
HWY_INLINE V Tanh(V x) {
  using namespace math_internal;
  const V magnitude = AtMost(hn::Abs(x), 20);
  const auto reduced = Reduce(magnitude + magnitude);
  const V c = CothSeries(reduced.r);
  const V above = reduced.Scale() + Like(x, 1);
  const V below = reduced.Scale() - Like(x, 1);
  const V ratio = hn::MulAdd(above, reduced.r, below * c) / hn::MulAdd(below, reduced.r, above * c);
  return hn::CopySignToAbs(AtMost(ratio, 1), x);
}

// 1 - erf(x). For a positive x, the error grows to about x^2 units in the last place.
template <class V>
HWY_INLINE V Erfc(V x) {
  using namespace math_internal;
  const V a = AtMost(hn::Abs(x), kSingle<V> ? 11 : 28);
  const V t = Like(x, 1) / (a + Like(x, 3));
  const V tail = Exp(hn::Neg(a * a)) * (t * ErfcSeries((a - Like(x, 3)) * t));
  return hn::IfThenElse(x < Like(x, 0), Like(x, 2) - tail, tail);
}

template <class V>
HWY_INLINE V Pow(V x, V y) {
  using namespace math_internal;
  const hn::DFromV<V> d;
  if constexpr (kSingle<V>) {
    // The exponential magnifies the error of y log x, so that is computed in double.
    const hn::Repartition<double, decltype(d)> wide;
    const hn::Half<decltype(d)> half;
    const V base = hn::Abs(x);
    const auto lower = Exp(hn::PromoteLowerTo(wide, y) * Log(hn::PromoteLowerTo(wide, base)));
    const auto upper = Exp(hn::PromoteUpperTo(wide, y) * Log(hn::PromoteUpperTo(wide, base)));
    const V one = Like(x, 1);
    const V magnitude =
        hn::IfThenElse(hn::Or(base == one, y == Like(x, 0)), one,
                       hn::Combine(d, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower)));

    const auto whole = hn::Floor(y) == y;
    const V halved = y * Like(x, 0.5);
    const auto odd = hn::And(whole, hn::Floor(halved) < halved);
    const auto complex = hn::AndNot(whole, hn::And(x < Like(x, 0), base < Like(x, kInfinity)));
    return hn::IfThenElse(complex, Like(x, NAN),
                          hn::IfThenElse(odd, hn::CopySign(magnitude, x), magnitude));
  } else {
    // No wider type is at hand.
    HWY_ALIGN double bases[hn::MaxLanes(d)];
    HWY_ALIGN double exponents[hn::MaxLanes(d)];
    hn::Store(x, d, bases);
    hn::Store(y, d, exponents);
    for (size_t i = 0; i < hn::Lanes(d); ++i) bases[i] = std::pow(bases[i], exponents[i]);
    return hn::Load(d, bases);
  }
}

}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
