#pragma once

#include <span>

#include "doppio/core/operator.h"
#include "doppio/core/shape_context.h"

// What several operators of the family need.
namespace doppio {

// Clears a contiguous tensor.
void ZeroContents(Tensor& tensor);

// Clears a contiguous CPU tensor that consists of `rows` equal parts, a few at a time and on the
// thread pool, and calls write(begin, end) for those while they are still in cache.
void ZeroThenWrite(Tensor& tensor, int64_t rows, FunctionRef<void(int64_t, int64_t)> write);

// A list with one value for each dimension of some tensor. `what` names it in an error.
Dims ToDims(std::span<const int64_t> list, const char* what);
// The same from a tensor of int32 or int64. One on a GPU is fetched, which waits for the device.
Dims ToDims(const Tensor& list, const char* what);

// Writes `values` to a host tensor of int32 or int64.
void StoreInts(Tensor& to, std::span<const int64_t> values);

// Checks that input `i` holds integers, and is a list or a single one.
void RequireList(const ShapeContext& shapes, int i);
void RequireOneValue(const ShapeContext& shapes, int i);
// The value of a host input that must hold one integer.
int64_t OneInt(const ShapeContext& shapes, int i);

// `shape` with another size along `axis`.
inline Dims WithSize(Dims shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

// A shape seen from one of its axes: the products of the sizes before and after it.
struct AxisView {
  static AxisView Of(const Dims& shape, int axis) {
    return {Product(shape, 0, axis), shape[axis], Product(shape, axis + 1, shape.size())};
  }

  int64_t outer = 0;
  int64_t size = 0;
  int64_t inner = 0;
};

}  // namespace doppio
