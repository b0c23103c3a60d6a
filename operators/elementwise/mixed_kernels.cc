#include "doppio/operators/elementwise/mixed_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/elementwise/mixed_kernels.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

// From integers to integers, which wrap around.
template <class D, class V>
hn::Vec<D> ResizeWhole(D d, V x) {
  using From = hn::TFromV<V>;
  using To = hn::TFromD<D>;
  if constexpr (sizeof(From) == sizeof(To)) {
    return hn::BitCast(d, x);
  } else if constexpr (sizeof(From) > sizeof(To)) {
    return hn::TruncateTo(d, x);
  } else {
    using Wide = std::conditional_t<hwy::IsSigned<From>(), hwy::MakeSigned<To>, To>;
    return hn::BitCast(d, hn::PromoteTo(hn::Rebind<Wide, D>(), x));
  }
}

// The vector twin of Convert.
template <class To>
struct CastTo {
  template <class V>
  auto operator()(V x) const {
    using From = hn::TFromV<V>;
    using D = hn::DFromV<V>;
    if constexpr (std::is_same_v<To, bool>) {
      return hn::Not(x == Like(x, 0));
    } else if constexpr (!hwy::IsFloat<From>() && !hwy::IsFloat<To>()) {
      return ResizeWhole(hn::Rebind<To, D>(), x);
    } else if constexpr (sizeof(From) < 4) {
      return (*this)(hn::PromoteTo(hn::Rebind<int32_t, D>(), x));
    } else if constexpr (sizeof(To) < 4) {
      return hn::DemoteTo(hn::Rebind<To, D>(), CastTo<int32_t>()(x));
    } else {
      const hn::Rebind<To, D> d;
      // Highway saturates too, but leaves NaN open.
      if constexpr (!hwy::IsFloat<To>()) x = hn::IfThenZeroElse(hn::IsNaN(x), x);
      if constexpr (std::is_same_v<From, To>) {
        return x;
      } else if constexpr (sizeof(From) == sizeof(To)) {
        return hn::ConvertTo(d, x);
      } else if constexpr (sizeof(From) < sizeof(To)) {
        return hn::PromoteTo(d, x);
      } else if constexpr (hwy::IsFloat<From>()) {
        return hn::DemoteTo(d, x);
      } else {
        // The direct way is slow, and needed only where going through double would round twice.
        const hn::RebindToFloat<D> doubles;
        const auto wide = hn::ConvertTo(doubles, x);
        if (hn::AllTrue(doubles, hn::Abs(wide) < Like(wide, 0x1p53))) return hn::DemoteTo(d, wide);
        return hn::DemoteTo(d, x);
      }
    }
  }
};

// Pairs of types that do the same to the bits share a kernel.
template <class To, class From>
VectorKernel CastKernel() {
  using Lane = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    using Out =
        std::conditional_t<std::is_same_v<To, bool>, bool, hwy::UnsignedFromSize<sizeof(To)>>;
    constexpr bool kWidens = sizeof(From) < sizeof(To);
    return VectorKernelOf<CastTo<Out>, Out,
                          std::conditional_t<kWidens, Lane, hwy::MakeUnsigned<Lane>>>();
  } else {
    return VectorKernelOf<CastTo<To>, To, Lane>();
  }
}

VectorKernel FindCast(DataType to, DataType from) {
  VectorKernel kernel;
  Dispatch(AllTypes{}, to, [&]<class To>() {
    Dispatch(AllTypes{}, from, [&]<class From>() {
      kernel = CastKernel<ComputeType<To>, ComputeType<From>>();
      kernel.types = kDataTypesOf<ComputeType<To>, ComputeType<From>>;
    });
  });
  return kernel;
}

struct Pick {
  template <class Bools, class V>
  V operator()(Bools condition, V yes, V no) const {
    if constexpr (std::is_same_v<Bools, V>) {
      return hn::IfThenElse(condition == Like(no, 0), no, yes);
    } else {
      return (*this)(hn::PromoteTo(hn::DFromV<V>(), condition), yes, no);
    }
  }
};

VectorKernel FindWhere(DataType dtype) {
  VectorKernel kernel;
  DispatchBySize(dtype, [&]<class T>() { kernel = VectorKernelOf<Pick, T, bool, T, T>(); });
  // The kernel only moves bits, so it serves every type of its size.
  Dispatch(AllTypes{}, dtype, [&]<class T>() { kernel.types = kDataTypesOf<T, bool, T, T>; });
  return kernel;
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {

HWY_EXPORT(FindCast);
HWY_EXPORT(FindWhere);

VectorKernel FindCastKernel(DataType to, DataType from) {
  if (const VectorKernel kernel = HalfConversion(to, from); kernel.function) return kernel;
  return to == from ? VectorKernel{} : HWY_DYNAMIC_DISPATCH(FindCast)(to, from);
}

VectorKernel FindWhereKernel(DataType dtype) { return HWY_DYNAMIC_DISPATCH(FindWhere)(dtype); }

}  // namespace doppio
#endif
