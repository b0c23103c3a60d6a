#include "doppio/operators/training/map.h"

#include <algorithm>

#include "doppio/operators/training/map_kernels.h"

namespace doppio::training {
namespace {

// Elements, and a multiple of every vector, so that threads do not change which step takes which.
constexpr int64_t kBlock = 2048;

// Runs the kernel on `count` elements from `first` on, as one row.
void MapRange(const MapKernel& kernel, MapOperands operands, int64_t first, int64_t count,
              const void* spread_factors) {
  const int64_t offset = first * SizeOf(operands.dtype);
  for (int k = 0; k < MapOperands::kMax; ++k) {
    if (k == kernel.row_factor && spread_factors) {
      operands.in[k] = spread_factors;
    } else if (operands.in[k]) {
      operands.in[k] = static_cast<const char*>(operands.in[k]) + offset;
    }
    if (operands.out[k]) operands.out[k] = static_cast<char*>(operands.out[k]) + offset;
  }
  operands.width = count;
  const RowPair row = {0, 0};
  kernel.run(kernel.formula, operands, {&row, 1});
}

// The one of `parts` that updates a row. Neighbours stay together, as they may share a cache line.
int64_t OwnerOf(int64_t row, int64_t parts) {
  const uint32_t hash = static_cast<uint32_t>(row >> 4) * 0x9e3779b1U;
  return hash * parts >> 32;
}

// Every part reads all ids and updates the rows that it owns. That keeps the order of a row's
// updates with no sort and no lock.
template <class Id>
void UpdatePart(const MapKernel& kernel, const MapOperands& operands, const Id* ids, int64_t part,
                int64_t parts) {
  constexpr int64_t kBatch = 1024;
  RowPair rows[kBatch];
  for (int64_t begin = 0; begin < operands.rows; begin += kBatch) {
    const int64_t end = std::min(begin + kBatch, operands.rows);
    size_t count = 0;
    if (parts == 1) {
      for (int64_t i = begin; i < end; ++i) rows[count++] = {ids[i], i};
    } else {
      for (int64_t i = begin; i < end; ++i) {
        rows[count] = {ids[i], i};
        count += OwnerOf(ids[i], parts) == part;
      }
    }
    kernel.run(kernel.formula, operands, {rows, count});
  }
}

template <class Visitor>
void VisitIds(const IndexReader& ids, const Visitor& visit) {
  if (ids.wide) return visit(static_cast<const int64_t*>(ids.data));
  visit(static_cast<const int32_t*>(ids.data));
}

}  // namespace

Scalar Scalar::Of(const Tensor& tensor) {
  const Scalar scalar = {0, tensor.raw_data(), tensor.dtype()};
  return tensor.device().is_cpu() ? Scalar{scalar.Get<double>()} : scalar;
}

Scalar Scalar::Of(const Tensor& tensor, Device reader, Scratch& staged) {
  if (tensor.device().is_cpu() || tensor.device() == reader) return Of(tensor);
  void* copy = staged.Reserve<double>(reader, 1);
  CopyBytes(copy, reader, tensor.raw_data(), tensor.device(), {tensor.nbytes()});
  return Of(Tensor::Borrow(copy, tensor.dtype(), {}, reader));
}

void Map(CPUContext&, const DenseFormula& formula, const MapOperands& operands) {
  const MapKernel kernel = KernelFor(formula, operands.dtype);
  ParallelFor(operands.rows * operands.width, 4 * kBlock, [&](int64_t begin, int64_t end) {
    if (kernel.row_factor < 0 || operands.width == 1) {
      return MapRange(kernel, operands, begin, end - begin, nullptr);
    }
    // With the factors spread out, the kernel has whole vectors however narrow the rows are.
    alignas(64) char factors[kBlock * sizeof(double) + kSpreadSlackBytes];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      if (first == begin || operands.rows > 1) {
        SpreadFactors(operands.in[kernel.row_factor], operands.dtype, operands.width, first, count,
                      factors);
      }
      MapRange(kernel, operands, first, count, factors);
    }
  });
}

void RowUpdater::Prepare(CPUContext&, int64_t count) {
  VisitIds(ids_, [&](const auto* ids) {
    const auto limit = static_cast<uint64_t>(ids_.limit);
    ParallelFor(count, GrainForBytes(2), [&](int64_t begin, int64_t end) {
      const auto* bad = std::find_if(ids + begin, ids + end, [limit](int64_t id) {
        return static_cast<uint64_t>(id) >= limit;
      });
      if (bad != ids + end) ids_.sink.Report(bad - ids, *bad);
    });
  });
}

void RowUpdater::Run(CPUContext&, const SparseFormula& formula, const MapOperands& operands) const {
  if (operands.rows * operands.width == 0 || *ids_.sink.record != FaultSink::kClear) return;
  const MapKernel kernel = KernelFor(formula, operands.dtype);
  // Beyond this, reading the ids would be most of a part's work.
  constexpr int kMostParts = 16;
  const int64_t grain = GrainForBytes(64 + operands.width * SizeOf(operands.dtype));
  const int64_t parts =
      std::clamp<int64_t>(operands.rows / grain, 1, std::min(NumThreads(), kMostParts));
  ParallelFor(parts, 1, [&](int64_t begin, int64_t end) {
    VisitIds(ids_, [&](const auto* ids) {
      if (end - begin == parts) return UpdatePart(kernel, operands, ids, 0, 1);
      for (int64_t part = begin; part < end; ++part) UpdatePart(kernel, operands, ids, part, parts);
    });
  });
}

}  // namespace doppio::training
