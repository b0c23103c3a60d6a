#pragma once

#include <cstdint>
#include <span>

#include "doppio/core/tensor_iterator.h"

namespace doppio {

template <class... Ts>
inline constexpr DataType kDataTypesOf[] = {kDataTypeOf<Ts>...};

// A function of several inputs, compiled for dense arrays and one instruction set. VectorKernelOf
// in elementwise-inl.h makes one.
struct VectorKernel {
  // No vector is wider.
  static constexpr int kMaxVectorBytes = 64;

  // Computes `size` elements, which are `lanes` or more, of data[0] from data[1], data[2], ...
  // `stream` says that the arrays are far larger than the cache, and data[0] is aligned to a
  // vector.
  using Function = void (*)(char* const* data, int64_t size, const void* functor, bool stream);

  // The same for any size.
  void operator()(char* const* data, int64_t size, const void* functor, bool stream = false) const {
    size >= lanes ? function(data, size, functor, stream) : CallPadded(data, size, functor);
  }
  void CallPadded(char* const* data, int64_t size, const void* functor) const;

  Function function = nullptr;
  int lanes = 0;
  // The output's, and then the inputs'.
  std::span<const DataType> types;
};

// The kernel that converts between float and one of the 16-bit floats, and reads no functor. For
// any other pair it has no function.
VectorKernel HalfConversion(DataType to, DataType from);

// Runs a VectorKernel over a TensorIterator with one output, whatever the strides, on the CPU.
//
// The iteration is cut into blocks that fit the first-level cache, with no regard to rows, so
// short rows cost no vector lanes. An operand that is not dense within a block is gathered into a
// buffer. One that repeats with a short period, as a scalar or a bias does, is written out once
// and then read from there. Each element passes through the same instructions wherever it falls.
class ElementwiseLoop {
 public:
  // The operands must have the kernel's types, except that a 16-bit float serves as a float.
  void Plan(const TensorIterator& iter, const VectorKernel& kernel);

  // `functor` points to the object that the kernel calls, or to a copy of its bytes.
  void Run(const void* functor) const {
    if (direct_size_ == 0) return RunOnPool(functor);
    char* data[TensorIterator::kMaxOperands];
    for (int arg = 0; arg < num_operands_; ++arg) {
      data[arg] = static_cast<char*>(const_cast<void*>(tensors_[arg]->raw_data()));
    }
    function_(data, direct_size_, functor, false);
  }

  // An output this large would only push the inputs out of the cache, and be gone before it is
  // read, so Run writes it past the cache.
  static constexpr int64_t kStreamingBytes = 16 << 20;

  // Computes some of the elements on this thread, and leaves them in the cache.
  void RunPart(Range range, const void* functor) const { RunRange(range, functor, false); }

 private:
  struct Operand {
    // Whether it is contiguous over the whole iteration.
    bool dense = false;
    // After how many elements an input repeats, if that fits a block, or else 0.
    int64_t period = 0;
    // Between the operand's type and the kernel's, if they differ.
    VectorKernel conversion;
  };

  void RunOnPool(const void* functor) const;
  void RunRange(Range range, const void* functor, bool stream) const;
  // An input for which the output can serve as the buffer, or 0.
  int FindGuest() const;
  // Both give the address of the range's elements, side by side: in the operand if they lie so
  // there, or else in `buffer`. Fetch gives them the kernel's type.
  char* Gather(int arg, Range range, char* buffer) const;
  char* Fetch(int arg, Range range, char* buffer) const;
  // Fills `buffer` with `size` elements of a repeating input, from any phase on.
  void Tile(int arg, int64_t size, char* buffer) const;
  // Moves results from `buffer` to the output.
  void Deliver(Range range, char* buffer) const;

  // A small dense iteration is one call of the kernel. All that it reads comes first, to share a
  // cache line.
  VectorKernel::Function function_ = nullptr;
  int32_t direct_size_ = 0;
  int32_t num_operands_ = 0;
  const Tensor* tensors_[TensorIterator::kMaxOperands] = {};

  int64_t block_ = 1;
  int64_t grain_ = 1;
  bool buffered_ = false;
  Operand operands_[TensorIterator::kMaxOperands];
  VectorKernel kernel_;
  TensorIterator iter_;
};

}  // namespace doppio
