#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "doppio/core/data_type.h"
#include "doppio/core/device.h"
#include "doppio/core/dims.h"

namespace doppio {

struct TensorType {
  friend bool operator==(const TensorType&, const TensorType&) = default;

  DataType dtype = DataType::kFloat;
  Dims shape;
};

// "float32 [2, 3]"
std::string ToString(const TensorType& type);

// A strided view of typed memory on one device.
//
// Copying a Tensor shares its memory, and so do the views. An operator writes only to memory that
// its output blob owns alone, so a Tensor that was fed to or fetched from a workspace keeps its
// values whatever runs later.
class Tensor {
 public:
  // An undefined tensor.
  Tensor() = default;
  // Contiguous and uninitialised.
  Tensor(DataType dtype, const Dims& shape, Device device = {}) { Resize(dtype, shape, device); }

  // A view of the caller's memory, which Doppio never writes or frees. It must stay valid while
  // the view is in use; `owner` is kept that long.
  static Tensor Borrow(const void* data, DataType dtype, const Dims& shape, Device device = {},
                       std::shared_ptr<void> owner = {});

  // The same for a vector, an array or a span on the CPU, whose elements must fill the shape.
  template <class Values,
            class T = std::remove_cvref_t<decltype(*std::data(std::declval<const Values&>()))>>
  static Tensor Borrow(const Values& values, const Dims& shape) {
    return Borrow(std::data(values), kDataTypeOf<T>, Dims(1, std::size(values))).View(shape);
  }
  // A temporary would be gone before the view is used.
  template <class T>
  static Tensor Borrow(std::vector<T>&&, const Dims&) = delete;

  // A copy of `values` on the CPU.
  template <class T>
  static Tensor From(const Dims& shape, std::span<const T> values) {
    return Borrow(values, shape).Clone();
  }
  template <class T>
  static Tensor From(const Dims& shape, std::initializer_list<T> values) {
    return From(shape, std::span<const T>(values.begin(), values.size()));
  }

  bool defined() const { return defined_; }
  const TensorType& type() const { return type_; }
  DataType dtype() const { return type_.dtype; }
  Device device() const { return device_; }
  const Dims& shape() const { return type_.shape; }
  // In elements; never negative.
  const Dims& strides() const { return strides_; }
  int rank() const { return type_.shape.size(); }
  int64_t size(int dim) const { return type_.shape[dim]; }
  int64_t numel() const { return numel_; }
  int64_t element_size() const { return SizeOf(dtype()); }
  int64_t nbytes() const { return numel_ * element_size(); }
  bool is_contiguous() const { return contiguous_; }
  bool is_borrowed() const { return borrowed_; }
  // Whether writing to it can change no other tensor and no caller's memory.
  bool is_exclusive() const { return !borrowed_ && storage_.use_count() <= 1; }

  // The first element. The typed forms check the type, the mutable ones that it is not borrowed.
  const void* raw_data() const { return data_; }
  void* raw_mutable_data() {
    if (borrowed_) FailBorrowed();
    return data_;
  }
  template <class T>
  const T* data() const {
    if (dtype() != kDataTypeOf<T>) FailType(kDataTypeOf<T>);
    return static_cast<const T*>(raw_data());
  }
  template <class T>
  T* mutable_data() {
    if (dtype() != kDataTypeOf<T>) FailType(kDataTypeOf<T>);
    return static_cast<T*>(raw_mutable_data());
  }
  // All elements of a contiguous CPU tensor.
  template <class T>
  std::span<const T> values() const {
    RequireHostContiguous();
    return {data<T>(), static_cast<size_t>(numel_)};
  }

  // Makes it contiguous and exclusive, with unspecified values. Keeps its memory if that suffices.
  void Resize(DataType dtype, const Dims& shape, Device device);

  // Makes it undefined, and lets go of its memory.
  void Clear() {
    storage_.reset();
    data_ = nullptr;
    numel_ = 0;
    defined_ = contiguous_ = borrowed_ = false;
  }

  // Views.
  Tensor View(const Dims& shape) const;  // of a contiguous tensor
  Tensor Permute(const Dims& order) const;
  Tensor Slice(int dim, int64_t begin, int64_t end, int64_t step = 1) const;
  Tensor Expand(const Dims& shape) const;
  // `offset` counts from this tensor's first element. The view must stay inside its span.
  Tensor AsStrided(const Dims& shape, const Dims& strides, int64_t offset = 0) const;

  // A contiguous copy.
  Tensor Clone() const;
  // The tensor itself if it is as asked already, and otherwise a contiguous copy.
  Tensor Contiguous() const;
  Tensor To(Device device) const;
  Tensor To(DataType dtype) const;

  // Overwrites the elements with those of `source`, which is broadcast, converted and moved
  // between devices as needed. A conversion goes through the CPU.
  void CopyFrom(const Tensor& source);

 private:
  [[noreturn]] void FailType(DataType wanted) const;
  [[noreturn]] static void FailBorrowed();
  void RequireHostContiguous() const;
  void SetLayout(const Dims& shape, const Dims& strides);

  // What a warm run reads comes first, to share a cache line.
  char* data_ = nullptr;
  std::shared_ptr<void> storage_;
  Device device_;
  bool defined_ = false;
  bool contiguous_ = false;
  bool borrowed_ = false;
  int64_t numel_ = 0;
  TensorType type_;
  Dims strides_;
  int64_t capacity_ = 0;  // bytes from data_ to the end of the storage
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// Reads a contiguous CPU tensor of int32 or int64 as int64.
class IntView {
 public:
  explicit IntView(const Tensor& tensor);

  int64_t size() const { return size_; }
  int64_t operator[](int64_t i) const { return wide_ ? wide_[i] : narrow_[i]; }

 private:
  const int64_t* wide_ = nullptr;
  const int32_t* narrow_ = nullptr;
  int64_t size_;
};

}  // namespace doppio
