#pragma once

#include "doppio/core/tensor.h"

// The caller includes dlpack/dlpack.h or Eigen/Core, if it uses that part.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace Eigen {
template <class, int, int, int, int, int>
class Matrix;
template <class, int, class>
class Map;
template <int, int>
class Stride;
}  // namespace Eigen

// Tensors to and from other libraries, without a copy.
namespace doppio {

// A contiguous CPU tensor as a read-only, row-major Eigen map. The first dimension is the rows, and
// the others make up the columns. The tensor must outlive the map.
template <class T>
auto AsEigen(const Tensor& tensor) {
  constexpr int kDynamic = -1, kRowMajor = 1;
  using Matrix = Eigen::Matrix<T, kDynamic, kDynamic, kRowMajor, kDynamic, kDynamic>;
  return Eigen::Map<const Matrix, 0, Eigen::Stride<0, 0>>(
      tensor.values<T>().data(), tensor.rank() ? tensor.size(0) : 1,
      Product(tensor.shape(), 1, tensor.rank()));
}

// The receiver calls the result's deleter. Borrowed memory is marked read-only.
DLManagedTensorVersioned* ToDLPack(const Tensor& tensor);
// The same in DLPack's form before 1.0, which has no such mark, so borrowed memory is copied.
DLManagedTensor* ToUnversionedDLPack(const Tensor& tensor);

// Borrows the memory, and calls the deleter when the last view of it is gone, or on a refusal. Work
// on a GPU that writes it must have finished.
Tensor FromDLPack(DLManagedTensorVersioned* managed);
Tensor FromDLPack(DLManagedTensor* managed);

}  // namespace doppio
