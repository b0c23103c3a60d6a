// What the products' kernels share, once for each instruction set.

#if defined(DOPPIO_OPERATORS_DENSE_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPERATORS_DENSE_KERNELS_INL_H_
#undef DOPPIO_OPERATORS_DENSE_KERNELS_INL_H_
#else
#define DOPPIO_OPERATORS_DENSE_KERNELS_INL_H_
#endif

#include "doppio/core/simd-inl.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define UNROLLED _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {

// Relu, which keeps NaN.
template <class V>
HWY_INLINE V Rectified(V v) {
  return hn::IfThenZeroElse(v <= Like(v, 0), v);
}

// The sum of a vector's 16-byte blocks.
template <class D>
HWY_INLINE auto SumOfBlocks(D /*d*/, hn::Vec<D> v) {
  if constexpr (D().MaxBytes() == 16) {
    return v;
  } else {
    constexpr hn::Half<D> half;
    return SumOfBlocks(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// Adds the halves of each block of `a`, and of `b`, and interleaves the two results.
template <class D>
HWY_INLINE hn::Vec<D> FoldPair(D d, hn::Vec<D> a, hn::Vec<D> b) {
  return hn::InterleaveLower(d, a, b) + hn::InterleaveUpper(d, a, b);
}

// The sums of the lanes of four vectors of floats, as the lanes of one.
template <class D, class V>
HWY_INLINE auto TotalsOfFour(D d, V v0, V v1, V v2, V v3) {
  return SumOfBlocks(d, FoldPair(d, FoldPair(d, v0, v2), FoldPair(d, v1, v3)));
}

}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
