#include "doppio/operators/shape/common.h"

#include <algorithm>

#include "doppio/core/cpu/copy.h"

namespace doppio {

void ZeroContents(Tensor& tensor) {
  ZeroBytes(tensor.raw_mutable_data(), tensor.device(), tensor.nbytes());
}

void ZeroThenWrite(Tensor& tensor, int64_t rows, FunctionRef<void(int64_t, int64_t)> write) {
  if (rows == 0) return;
  auto* data = static_cast<char*>(tensor.raw_mutable_data());
  const int64_t bytes = tensor.nbytes() / rows;
  const int64_t step = GrainForBytes(2 * bytes);
  ParallelFor(rows, 2 * step, [&](int64_t begin, int64_t last) {
    for (; begin < last; begin += step) {
      const int64_t end = std::min(begin + step, last);
      ParallelFor((end - begin) * bytes, GrainForBytes(1), [&](int64_t from, int64_t to) {
        ZeroInCache(data + begin * bytes + from, to - from);
      });
      write(begin, end);
    }
  });
}

namespace {

void RequireFewEnough(int64_t count, const char* what) {
  DOPPIO_ENFORCE(count <= kMaxRank, "{} has {} values, but a tensor has at most {} dimensions",
                 what, count, kMaxRank);
}

}  // namespace

Dims ToDims(std::span<const int64_t> list, const char* what) {
  RequireFewEnough(std::ssize(list), what);
  return Dims(list);
}

Dims ToDims(const Tensor& list, const char* what) {
  RequireFewEnough(list.numel(), what);
  Dims dims(static_cast<int>(list.numel()), 0);
  if (dims.empty()) return dims;
  int32_t narrow[kMaxRank];
  const bool wide = list.dtype() == DataType::kInt64;
  CopyBytes(wide ? static_cast<void*>(dims.data()) : narrow, Device::Cpu(), list.raw_data(),
            list.device(), {.bytes = list.nbytes()});
  if (!wide) std::copy_n(narrow, dims.size(), dims.data());
  return dims;
}

void StoreInts(Tensor& to, std::span<const int64_t> values) {
  Dispatch(IndexTypes{}, to.dtype(),
           [&]<class T>() { std::copy(values.begin(), values.end(), to.mutable_data<T>()); });
}

void RequireList(const ShapeContext& shapes, int i) {
  shapes.RequireType(i, IndexTypes{});
  shapes.RequireRank(i, 0, 1);
}

void RequireOneValue(const ShapeContext& shapes, int i) {
  DOPPIO_ENFORCE(shapes.numel(i) == 1, "{} is {}, but must hold one value", shapes.name(i),
                 shapes.shape(i));
}

int64_t OneInt(const ShapeContext& shapes, int i) {
  shapes.RequireType(i, IndexTypes{});
  RequireOneValue(shapes, i);
  return shapes.ints(i)[0];
}

}  // namespace doppio
