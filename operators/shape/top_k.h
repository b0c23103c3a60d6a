#pragma once

#include <algorithm>

#include "doppio/core/operator.h"
#include "doppio/operators/shape/common.h"
#include "doppio/operators/shape/index_reader.h"
#include "doppio/operators/shape/sort_entry.h"

namespace doppio {

// A key that is smaller for a larger value. NaN is the largest, and the two zeros are equal.
template <class T>
DOPPIO_HD uint64_t DescendingKey(T element) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(int64_t{element}) ^ ~kSign;
  } else {
    const double value = ComputeType<T>{element};
    if (value != value) return 0;
    const auto bits = BitsAs<uint64_t>(value + 0.0);
    return bits & kSign ? bits : bits ^ ~kSign;
  }
}

// A line is the elements along the axis at one position of the other dimensions.
template <class T>
struct TopKLines {
  // Where a line starts in a tensor that has `size` along the axis.
  DOPPIO_HD int64_t Start(int64_t line, int64_t size) const {
    return line / view.inner * size * view.inner + line % view.inner;
  }

  // Sets the output at `to` to a position of the line at `from`, or pads it if that is negative.
  DOPPIO_HD void Emit(int64_t to, int64_t from, int64_t position) const {
    const int64_t at = position < 0 ? -1 : from + position * view.inner;
    values[to] = position < 0 ? T{} : input[at];
    indices[to] = position;
    if (flat_indices) flat_indices[to] = at;
  }

  AxisView view;
  int64_t k;
  const T* input;
  T* values;
  int64_t* indices;
  int64_t* flat_indices;  // may be null
};

template <class T>
TopKLines<T> LinesOf(const Operands& io, int axis) {
  return {AxisView::Of(io.input(0).shape(), axis),
          io.output(0).size(axis),
          io.input(0).data<T>(),
          io.output(0).mutable_data<T>(),
          io.output(1).mutable_data<int64_t>(),
          io.num_outputs() > 2 ? io.output(2).mutable_data<int64_t>() : nullptr};
}

// For outputs that are not empty.
void TopK(CPUContext& context, const Operands& io, int axis, Scratch& scratch);
void TopK(CUDAContext& context, const Operands& io, int axis, Scratch& scratch);

template <class Context>
class TopKOp final : public Operator<Context> {
 public:
  explicit TopKOp(const Arguments& args) : axis_(args.Int("axis")) {}

  void Run(const Operands& io, Context& context) override {
    if (io.output(0).numel() == 0) return;
    TopK(context, io, CanonicalAxis(axis_, io.input(0).rank()), scratch_);
  }

 private:
  int64_t axis_;
  Scratch scratch_;
};

// Puts gradients where their indices say.
template <class T>
struct PlaceTopK {
  // Element `at` of the gradient, which is in this outer row and column.
  DOPPIO_HD void Place(int64_t at, int64_t o, int64_t column) const {
    if (indices.Raw(at) == -1) return;  // TopK's padding
    const int64_t index = indices[at];
    if (index >= 0) output[(o * indices.limit + index) * from.inner + column] = gradient[at];
  }

  // One thread takes a whole line, so that of repeated indices the last wins, as on the CPU.
  DOPPIO_HD void operator()(int64_t line) const {
    const int64_t o = line / from.inner, column = line % from.inner;
    for (int64_t j = 0; j < from.size; ++j)
      Place((o * from.size + j) * from.inner + column, o, column);
  }

  // Some outer rows, in the order of memory.
  void operator()(int64_t begin, int64_t end) const {
    const PlaceTopK local = *this;  // in registers, whatever it writes to
    const int64_t count = from.size * from.inner;
    for (int64_t o = begin, column = 0; o < end; ++o) {
      for (int64_t at = o * count; at < (o + 1) * count; ++at) {
        local.Place(at, o, column);
        column = column + 1 < local.from.inner ? column + 1 : 0;
      }
    }
  }

  AxisView from;
  IndexReader indices;
  const T* gradient;
  T* output;
};

template <class Context>
class TopKGradientOp final : public Operator<Context> {
 public:
  explicit TopKGradientOp(const Arguments& args) : axis_(args.Int("axis")) {}

  void Run(const Operands& io, Context& context) override {
    const Tensor& gradient = io.input(0);
    Tensor& output = io.output(0);
    if (gradient.numel() == 0) return ZeroContents(output);
    const int axis = CanonicalAxis(axis_, output.rank());
    const auto from = AxisView::Of(gradient.shape(), axis);
    const auto indices = IndexReader::Guarded(context, io, 1, output.size(axis));
    DispatchBySize(gradient.dtype(), [&]<class T>() {
      const PlaceTopK<T> place = {from, indices, static_cast<const T*>(gradient.raw_data()),
                                  static_cast<T*>(output.raw_mutable_data())};
      if constexpr (std::is_same_v<Context, CPUContext>) {
        ZeroThenWrite(output, from.outer, place);
      } else {
        ZeroContents(output);
        ForEachIndex(context, from.outer * from.inner, 0, place);
      }
    });
  }

 private:
  int64_t axis_;
};

}  // namespace doppio
