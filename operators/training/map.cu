#include <bit>
#include <cmath>
#include <utility>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/scalar_math.h"
#include "doppio/operators/shape/sort.cuh"
#include "doppio/operators/shape/units.cuh"
#include "doppio/operators/training/map.h"

#define DOPPIO_FORMULA __device__

namespace doppio::training {
namespace {

using scalar::Abs;
using scalar::Exp;
using scalar::IfThenElse;
using scalar::Like;
using scalar::Log;
using scalar::Log1p;
using scalar::MaxOrNaN;
using scalar::MulAdd;
using scalar::Sqrt;

// clang-format off
template <class S> __device__ S Sigmoid(S x) { return 1 / (1 + std::exp(-x)); }
// clang-format on

#include "doppio/operators/training/formulas.inc"

template <class F>
struct Work {
  __device__ bool IsHalted() const { return F::kStates > 0 && *record != FaultSink::kClear; }

  F formula;
  MapOperands operands;
  const FaultSink::Word* record;
  const SortEntry* ids = nullptr;
};

// N neighbouring elements of each operand. The states stay in registers from step to step.
template <class F, class T, int N>
class Elements {
 public:
  using S = ComputeType<T>;
  using Unit = Packet<T, N>;

  __device__ Elements(const Work<F>& work, int64_t state) : work_(work), state_(state) {
#pragma unroll
    for (int k = 0; k < F::kStates; ++k) in_[k] = Load(k, state);
  }

  __device__ void Step(S rate, int64_t other) {
#pragma unroll
    for (int k = F::kStates; k < F::kInputs; ++k) {
      if (F::kHasRowFactor && k == F::kInputs - 1) {
        const T factor =
            static_cast<const T*>(work_.operands.in[k])[Quotient(other, work_.operands.width)];
        for (T& value : in_[k].at) value = factor;
      } else {
        in_[k] = Load(k, other);
      }
    }
    Unit out[F::kOutputs];
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const auto results = EvaluateLane(rate, j, std::make_integer_sequence<int, F::kInputs>());
#pragma unroll
      for (int k = 0; k < F::kOutputs; ++k) out[k].at[j] = Convert<T>(results.at[k]);
    }
#pragma unroll
    for (int k = 0; k < F::kOutputs; ++k) {
      if (k < F::kStates) {
        in_[k] = out[k];
      } else if (work_.operands.out[k]) {
        Store(k, other, out[k]);
      }
    }
  }

  __device__ void StoreStates() const {
#pragma unroll
    for (int k = 0; k < F::kStates; ++k) Store(k, state_, in_[k]);
  }

 private:
  __device__ Unit Load(int k, int64_t at) const {
    return *reinterpret_cast<const Unit*>(static_cast<const T*>(work_.operands.in[k]) + at);
  }

  __device__ void Store(int k, int64_t at, const Unit& unit) const {
    *reinterpret_cast<Unit*>(static_cast<T*>(work_.operands.out[k]) + at) = unit;
  }

  template <int... kIn>
  __device__ auto EvaluateLane(S rate, [[maybe_unused]] int j,
                               std::integer_sequence<int, kIn...>) const {
    return Evaluate(work_.formula, rate, Convert<S>(in_[kIn].at[j])...);
  }

  const Work<F>& work_;
  int64_t state_;
  Unit in_[MapOperands::kMax];
};

template <class F, class T, int N>
__global__ void DenseKernel(const Work<F> work) {
  if (work.IsHalted()) return;
  const auto rate = work.operands.rate.template Get<ComputeType<T>>();
  const int64_t size = work.operands.rows * work.operands.width;
  for (int64_t i = GlobalThread() * N; i < size; i += GlobalThreads() * N) {
    Elements<F, T, N> elements(work, i);
    elements.Step(rate, i);
    elements.StoreStates();
  }
}

__device__ bool IsRepeat(const SortEntry* ids, int64_t entry) {
  return entry > 0 && ids[entry - 1].key == ids[entry].key;
}

// The threads of an id's first entry apply all of its repeats, each thread to its own columns.
template <class F, class T, int N>
__global__ void SparseKernel(const Work<F> work) {
  const auto rate = work.operands.rate.template Get<ComputeType<T>>();
  if (work.IsHalted() || (std::is_same_v<F, Scale> && rate == 1)) return;
  const int64_t count = work.operands.rows, width = work.operands.width;
  for (int64_t i = GlobalThread() * N; i < count * width; i += GlobalThreads() * N) {
    int64_t entry = Quotient(i, width);
    const int64_t column = i - entry * width;
    if (IsRepeat(work.ids, entry)) continue;
    Elements<F, T, N> elements(work, static_cast<int64_t>(work.ids[entry].key) * width + column);
    do {
      elements.Step(rate, work.ids[entry].position * width + column);
    } while (++entry < count && IsRepeat(work.ids, entry));
    elements.StoreStates();
  }
}

// The same with a group of `lanes` for each id, as every repeat needs a sum over the row. The
// groups of a warp go their own ways, so each names only its own lanes.
template <class T, int N>
__global__ void RowWiseKernel(const Work<RowWiseAdagrad> work, int lanes) {
  using S = ComputeType<T>;
  using Unit = Packet<T, N>;
  if (work.IsHalted()) return;
  const S rate = work.operands.rate.Get<S>();
  const int64_t count = work.operands.rows, width = work.operands.width, units = width / N;
  const int lane = threadIdx.x & (lanes - 1), shift = __ffs(lanes) - 1;
  const unsigned group = kFullWarp >> (kWarpSize - lanes) << (threadIdx.x % kWarpSize - lane);
  for (int64_t first = GlobalThread() >> shift; first < count; first += GlobalThreads() >> shift) {
    if (IsRepeat(work.ids, first)) continue;
    const auto row = static_cast<int64_t>(work.ids[first].key);
    Unit* parameter = static_cast<Unit*>(work.operands.out[0]) + row * units;
    T* const moments = static_cast<T*>(work.operands.row_moments);
    S moment = moments[row];
    int64_t entry = first;
    do {
      const Unit* gradient =
          static_cast<const Unit*>(work.operands.in[1]) + work.ids[entry].position * units;
      S sum = 0;
      for (int64_t i = lane; i < units; i += lanes) {
        const Unit p = parameter[i], g = gradient[i];
#pragma unroll
        for (int j = 0; j < N; ++j) {
          const S decayed = WithWeightDecay(work.formula, Convert<S>(p.at[j]), Convert<S>(g.at[j]));
          sum += decayed * decayed;
        }
      }
      for (int distance = lanes / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(group, sum, distance);
      moment += sum / width;
      const S adapted = AdaptedRate(work.formula, rate, moment);
      moment = Convert<T>(moment);  // as if it were stored between repeats
      for (int64_t i = lane; i < units; i += lanes) {
        Unit p = parameter[i];
        const Unit g = gradient[i];
#pragma unroll
        for (int j = 0; j < N; ++j) {
          p.at[j] = Convert<T>(
              Evaluate(work.formula, adapted, Convert<S>(p.at[j]), Convert<S>(g.at[j])).at[0]);
        }
        parameter[i] = p;
      }
    } while (++entry < count && IsRepeat(work.ids, entry));
    __syncwarp(group);
    if (lane == 0) moments[row] = Convert<T>(moment);
  }
}

// Calls launch.operator()<T, N>() with the most elements that a thread can move at once. `run` is
// how many elements are certain to be neighbours.
template <class F, class Launcher>
void DispatchPackets(const MapOperands& at, int64_t run, const Launcher& launch) {
  int alignment = CommonAlignment(run * SizeOf(at.dtype));
  for (int k = 0; k < MapOperands::kMax; ++k) {
    alignment = CommonAlignment(alignment, at.in[k], at.out[k]);
  }
  if (at.dtype == DataType::kFloat && alignment == 16)
    return launch.template operator()<float, 4>();
  Dispatch(typename F::Types{}, at.dtype, [&]<class T>() { launch.template operator()<T, 1>(); });
}

template <class F>
void LaunchDense(CUDAContext& context, const F& formula, const MapOperands& operands) {
  const int64_t size = operands.rows * operands.width;
  // This guard checks nothing, and only finds the record.
  const Work<F> work = {formula, operands, F::kStates > 0 ? context.Guard({}).record : nullptr};
  DispatchPackets<F>(operands, F::kHasRowFactor ? operands.width : size, [&]<class T, int N>() {
    Launch(context.device(), {GridFor(size / N)}, DenseKernel<F, T, N>, work);
  });
}

template <class F>
void LaunchSparse(Device device, const Work<F>& work) {
  const MapOperands& operands = work.operands;
  DispatchPackets<F>(operands, operands.width, [&]<class T, int N>() {
    Launch(device, {GridFor(operands.rows * operands.width / N)}, SparseKernel<F, T, N>, work);
  });
}

void LaunchSparse(Device device, const Work<RowWiseAdagrad>& work) {
  const MapOperands& operands = work.operands;
  DispatchPackets<RowWiseAdagrad>(operands, operands.width, [&]<class T, int N>() {
    const int lanes = std::bit_ceil<uint64_t>(std::min<int64_t>(operands.width / N, kWarpSize));
    Launch(device, {GridFor(operands.rows, kBlockSize / lanes)}, RowWiseKernel<T, N>, work, lanes);
  });
}

// Sorting reads, and so checks, every id before any update starts.
struct CheckedId {
  __device__ uint64_t operator()(int64_t /*line*/, int64_t position) const {
    const int64_t id = ids[position];
    return id < 0 ? 0 : id;
  }

  IndexReader ids;
};

}  // namespace

void Map(CUDAContext& context, const DenseFormula& formula, const MapOperands& operands) {
  if (operands.rows * operands.width == 0) return;
  std::visit([&](const auto& f) { LaunchDense(context, f, operands); }, formula);
}

void RowUpdater::Prepare(CUDAContext& context, int64_t count) {
  sorted_ = SortLines(context, CheckedId{ids_}, 1, count, count, scratch_).entries;
}

void RowUpdater::Run(CUDAContext& context, const SparseFormula& formula,
                     const MapOperands& operands) const {
  if (operands.rows * operands.width == 0) return;
  std::visit(
      [&]<class F>(const F& f) {
        LaunchSparse(context.device(), Work<F>{f, operands, ids_.sink.record, sorted_});
      },
      formula);
}

}  // namespace doppio::training
