#pragma once

#include <cstdint>

#include "doppio/core/operator.h"
#include "doppio/operators/shape/index_reader.h"
#include "doppio/operators/shape/sort_entry.h"
#include "doppio/operators/training/formulas.h"

// Applies a formula to all elements of some arrays, or to the rows of tables that ids name. Unlike
// a TensorIterator's loop, it writes several outputs in one pass.
//
// An update does nothing once a check has failed in this run, so that no garbage reaches a weight.
// On the CPU the net stops before it; on a GPU the kernel looks at the record.
namespace doppio::training {

// One number, which a kernel either is given or reads from its own device.
struct Scalar {
  // For the one element of a floating-point tensor on the host or on the kernel's device.
  static Scalar Of(const Tensor& tensor);
  // The same on any device. Another GPU's is copied to `staged`, which no GPU has to wait for.
  static Scalar Of(const Tensor& tensor, Device reader, Scratch& staged);

  template <class S>
  DOPPIO_HD S Get() const {
    if (!data) return static_cast<S>(value);
    if (dtype == DataType::kFloat) return *static_cast<const float*>(data);
    if (dtype == DataType::kFloat16) return Convert<S>(*static_cast<const Half*>(data));
    if (dtype == DataType::kBFloat16) return Convert<S>(*static_cast<const BFloat16*>(data));
    return static_cast<S>(*static_cast<const double*>(data));
  }

  double value = 1;
  const void* data = nullptr;
  DataType dtype = DataType::kFloat;
};

// Matrices of `dtype`. An output is null if it is not wanted, and may be the same as an input.
struct MapOperands {
  static constexpr int kMax = 4;

  DataType dtype = DataType::kFloat;
  int64_t rows = 0;
  int64_t width = 0;
  const void* in[kMax] = {};
  void* out[kMax] = {};
  Scalar rate = {};
  void* row_moments = nullptr;
};

void Map(CPUContext& context, const DenseFormula& formula, const MapOperands& operands);
void Map(CUDAContext& context, const DenseFormula& formula, const MapOperands& operands);

// Updates rows of tables in place. The formula's states are the tables, and its other operands have
// a row for each id. A row that is named several times gets its updates in the order of the ids.
class RowUpdater {
 public:
  // Checks all ids, which the operator's input number `input` holds.
  template <class Context>
  void SetIds(Context& context, const Operands& io, int input, int64_t table_rows) {
    const Tensor& ids = io.input(input);
    const ValueCheck check = {
        input, "has {value} at position {position}, but the table has {limit} rows", table_rows};
    ids_ = {ids.raw_data(), ids.dtype() == DataType::kInt64, false, table_rows,
            context.Guard(check)};
    if (ids.numel() > 0) Prepare(context, ids.numel());
  }

  // `operands.rows` is the number of ids.
  void Run(CPUContext& context, const SparseFormula& formula, const MapOperands& operands) const;
  void Run(CUDAContext& context, const SparseFormula& formula, const MapOperands& operands) const;

 private:
  void Prepare(CPUContext& context, int64_t count);
  void Prepare(CUDAContext& context, int64_t count);

  IndexReader ids_ = {};
  // A GPU sorts the ids, to give all updates of an element to one thread.
  const SortEntry* sorted_ = nullptr;
  Scratch scratch_;
};

}  // namespace doppio::training
